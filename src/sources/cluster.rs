//! The Kubernetes API, bound to one scope. Lists are shared between the calls of one round, and in the operator
//! between runs.

use std::{
    any::{Any, TypeId},
    net::IpAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use itertools::Itertools;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        core::v1::{Event, Namespace as NamespaceObject, Node, PersistentVolume, Pod},
        rbac::v1::{ClusterRole, ClusterRoleBinding, Subject},
        storage::v1::StorageClass,
    },
};
use kube::{Api, Client, ResourceExt, api::DynamicObject};
use serde_json::Value;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};

use super::{
    Failure, Journal, Kind, Kinds, Memo, Namespace, Scope, SourceError, WholeCluster,
    lean::{ListedPod, Objects, Readable, decode_lean},
    pages::{ListRequest, decode_whole},
    request::checked,
    shared_lists::{Freshness, SharedLists},
};
use crate::{api::Runbook, sync::lock};

/// However long a round takes, it is never given another run's list that is older than this.
const MAX_SHARED_AGE: Duration = Duration::from_secs(5);
/// Lists of whole objects are not shared, and a page of them can be many megabytes.
const MAX_WHOLE_LISTS_AT_ONCE: usize = 4;
/// The read of a log holds one page and its digest.
const BUDGET_BYTES_PER_LOG: usize = 32 << 20;
const MIN_LOGS_AT_ONCE: usize = 4;

type Listed<K> = Result<Objects<K>, SourceError>;

/// What the runs of one operator read together, or take turns to read.
#[derive(Clone)]
pub struct SharedReads {
    pub lists: SharedLists,
    log_turns: Arc<Semaphore>,
    /// Unset where it is turned off.
    journal: Option<Arc<Journal>>,
    whole_lists: Arc<Semaphore>,
}

impl SharedReads {
    pub fn new(budget_bytes: usize, journal: Option<Arc<Journal>>) -> Self {
        Self {
            lists: SharedLists::default(),
            log_turns: Arc::new(Semaphore::new((budget_bytes / BUDGET_BYTES_PER_LOG).max(MIN_LOGS_AT_ONCE))),
            journal,
            whole_lists: Arc::new(Semaphore::new(MAX_WHOLE_LISTS_AT_ONCE)),
        }
    }
}

/// The reads between two calls of `forget`.
#[derive(Default)]
struct Round {
    first_read: Option<Instant>,
    must_list: bool,
}

/// A `Vec` of the kind that its key names.
#[derive(Clone)]
struct AnyList(Arc<dyn Any + Send + Sync>);

pub struct Cluster {
    pub(super) client: Client,
    kinds: Arc<Kinds>,
    scope: Scope,
    lists: Memo<(TypeId, String), Result<AnyList, SourceError>>,
    shared: Option<SharedReads>,
    round: Mutex<Round>,
}

impl Cluster {
    /// It reads for itself. Its typed lists lack the fields that no run reads.
    pub fn new(client: Client, kinds: Arc<Kinds>, scope: Scope) -> Self {
        Self { client, kinds, scope, lists: Memo::default(), shared: None, round: Mutex::default() }
    }

    /// With `shared`, its typed lists are those of other runs too.
    pub fn sharing(self, shared: Option<SharedReads>) -> Self {
        Self { shared, ..self }
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Only an operator has one.
    pub fn journal(&self) -> Option<&Journal> {
        self.shared.as_ref()?.journal.as_deref()
    }

    /// Later reads see the cluster afresh.
    pub fn forget(&self) {
        self.lists.clear();
        *lock(&self.round) = Round::default();
    }

    /// Until the next `forget`, every read is a new list from the API server, and nothing rests on a watch.
    pub fn insist_on_lists(&self) {
        self.forget();
        lock(&self.round).must_list = true;
    }

    fn freshness(&self) -> Freshness {
        let (mut round, now) = (lock(&self.round), Instant::now());
        round.first_read.take_if(|first| now - *first > MAX_SHARED_AGE);
        Freshness { since: *round.first_read.get_or_insert(now), must_list: round.must_list }
    }

    /// To be held from before a log is read until it has been digested.
    pub async fn log_turn(&self) -> Option<SemaphorePermit<'_>> {
        self.shared.as_ref()?.log_turns.acquire().await.ok()
    }

    async fn cached<K: Readable>(&self, api: Api<K>, place: &str, fields: &str) -> Listed<K> {
        let request = ListRequest::new(api, &format!("{} in {place}", K::plural(&())), fields);
        let read = || async {
            let objects: Objects<K> = match &self.shared {
                Some(shared) => shared.lists.read(request, self.freshness()).await?,
                None => Arc::new(request.read_with(|json| decode_lean(json).map(Arc::new)).await?.items),
            };
            Ok(AnyList(objects))
        };
        let list = self.lists.get((TypeId::of::<K>(), format!("{place}?{fields}")), read).await?;
        Ok(list.0.downcast().expect("the key holds the type"))
    }

    pub async fn list<K: Readable<Scope = NamespaceResourceScope>>(&self, namespace: &Namespace) -> Listed<K> {
        self.cached(Api::namespaced(self.client.clone(), namespace), namespace, "").await
    }

    /// Nothing if the server does not say.
    pub async fn count_pods(&self, namespace: &Namespace) -> Option<usize> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        ListRequest::new(pods, "pods", "").head().await.ok()?.count
    }

    pub async fn get<K: Readable<Scope = NamespaceResourceScope>>(
        &self,
        namespace: &Namespace,
        name: &str,
    ) -> Result<Option<Arc<K>>, SourceError> {
        let fields = format!("metadata.name={}", checked(name)?);
        Ok(self
            .cached(Api::<K>::namespaced(self.client.clone(), namespace), namespace, &fields)
            .await?
            .first()
            .cloned())
    }

    /// Without those that mark Investigations, which can outnumber all others.
    pub async fn events(&self, namespace: &Namespace) -> Listed<Event> {
        self.cached(Api::namespaced(self.client.clone(), namespace), namespace, "involvedObject.kind!=Investigation")
            .await
    }

    pub async fn namespace(&self, namespace: &Namespace) -> Result<Option<NamespaceObject>, SourceError> {
        let fields = format!("metadata.name={}", checked(namespace)?);
        let namespaces = Api::<NamespaceObject>::all(self.client.clone());
        Ok(ListRequest::new(namespaces, "namespaces", &fields).read_whole().await?.pop())
    }

    pub async fn nodes(&self) -> Listed<Node> {
        self.cached(Api::all(self.client.clone()), "the cluster", "").await
    }

    pub async fn node(&self, name: &str) -> Result<Option<Arc<Node>>, SourceError> {
        let found = self
            .cached(Api::<Node>::all(self.client.clone()), "the cluster", &format!("metadata.name={}", checked(name)?))
            .await?;
        Ok(found.first().cloned())
    }

    pub async fn storage_classes(&self) -> Listed<StorageClass> {
        self.cached(Api::all(self.client.clone()), "the cluster", "").await
    }

    /// Every tenant's. Only `visible_volumes` may pass them on.
    pub async fn volumes(&self) -> Listed<PersistentVolume> {
        self.cached(Api::all(self.client.clone()), "the cluster", "").await
    }

    /// Every tenant's. Only `visible_webhooks` may pass them on.
    pub async fn webhook_configurations(&self, is_mutating: bool) -> Result<Vec<Value>, SourceError> {
        let client = self.client.clone();
        Ok(if is_mutating {
            let all = self.cached(Api::<MutatingWebhookConfiguration>::all(client), "the cluster", "").await?;
            all.iter().map(|one| serde_json::json!(one)).collect()
        } else {
            let all = self.cached(Api::<ValidatingWebhookConfiguration>::all(client), "the cluster", "").await?;
            all.iter().map(|one| serde_json::json!(one)).collect()
        })
    }

    pub fn pods_on_fields(node: &Node) -> String {
        format!("spec.nodeName={},status.phase!=Succeeded,status.phase!=Failed", node.name_any())
    }

    pub fn node_events_fields(node: &Node) -> String {
        format!("involvedObject.kind=Node,involvedObject.name={}", node.name_any())
    }

    /// Other tenants' pods come without names: they count only towards the node's totals.
    pub async fn pods_on(&self, node: &Node) -> Result<Vec<Arc<Pod>>, SourceError> {
        let everywhere = Api::<ListedPod>::all(self.client.clone());
        let pods = self.cached(everywhere, "the cluster", &Self::pods_on_fields(node)).await?;
        let visible = |pod: &Arc<ListedPod>| match self.scope.namespace(pod.namespace().as_deref()) {
            Ok(_) => pod.brief().clone(),
            Err(_) => pod.anonymous().clone(),
        };
        Ok(pods.iter().map(visible).collect())
    }

    /// The pods of any namespace that have this address, or had it.
    pub async fn pods_at(&self, address: IpAddr, _: WholeCluster) -> Listed<Pod> {
        self.cached(Api::all(self.client.clone()), "the cluster", &format!("status.podIP={address}")).await
    }

    /// A message may name another tenant's pod or process, so only the whole-cluster scope gets it.
    pub async fn node_events(&self, node: &Node) -> Result<Vec<Event>, SourceError> {
        let fields = Self::node_events_fields(node);
        let api = Api::<Event>::namespaced(self.client.clone(), "default");
        let mut events: Vec<Event> = ListRequest::new(api, "the events of a node", &fields).read_whole().await?;
        if !self.scope.access().whole_cluster() {
            for event in &mut events {
                (event.message, event.related, event.metadata.annotations) = (None, None, None);
            }
        }
        Ok(events)
    }

    /// The ClusterRoleBindings of a namespace's ServiceAccounts, without their names and their other subjects.
    pub async fn cluster_role_bindings_for(
        &self,
        namespace: &Namespace,
    ) -> Result<Vec<ClusterRoleBinding>, SourceError> {
        let bindings = self.cached(Api::<ClusterRoleBinding>::all(self.client.clone()), "the cluster", "").await?;
        let is_here = |subject: &&Subject| match &*subject.kind {
            "ServiceAccount" => subject.namespace.as_deref() == Some(namespace),
            _ => {
                matches!(subject.name.split(':').collect::<Vec<_>>()[..], ["system", "serviceaccount" | "serviceaccounts", name, ..] if name == &**namespace)
            }
        };
        let mut own = Vec::new();
        for binding in bindings.iter() {
            let subjects: Vec<_> = binding.subjects.iter().flatten().filter(is_here).cloned().collect();
            if !subjects.is_empty() {
                own.push(ClusterRoleBinding {
                    role_ref: binding.role_ref.clone(),
                    subjects: Some(subjects),
                    ..Default::default()
                });
            }
        }
        Ok(own)
    }

    /// The ClusterRoles bound to a ServiceAccount across the cluster.
    pub async fn cluster_roles_of(&self, namespace: &Namespace, account: &str) -> Result<Vec<String>, SourceError> {
        let bindings = self.cluster_role_bindings_for(namespace).await?.into_iter();
        let own = bindings.filter(|binding| binds_account(binding.subjects.as_deref(), namespace, account));
        Ok(own.map(|binding| binding.role_ref.name).collect())
    }

    /// Only for a role that a binding within the scope refers to.
    pub async fn bound_cluster_role(&self, name: &str) -> Result<Option<Arc<ClusterRole>>, SourceError> {
        let fields = format!("metadata.name={}", name.replace([',', '=', '\\'], ""));
        Ok(self.cached(Api::<ClusterRole>::all(self.client.clone()), "the cluster", &fields).await?.first().cloned())
    }

    /// Only for the Investigation's own namespace and the operator's. A cluster without the kind has none.
    pub async fn runbooks_in(&self, namespace: &str) -> Listed<Runbook> {
        match self.cached(Api::namespaced(self.client.clone(), namespace), namespace, "").await {
            Err(error) if error.failure == Failure::Invalid => Ok(Objects::default()),
            // The API server checks rights before it looks for the kind, and no usual role names a missing kind.
            Err(error) if error.failure == Failure::Forbidden && self.lacks_runbooks().await => Ok(Objects::default()),
            listed => listed,
        }
    }

    async fn lacks_runbooks(&self) -> bool {
        let is_runbook = |kind: &Kind| kind.resource.group == "inquest.dev" && kind.resource.kind == "Runbook";
        self.kinds().await.is_ok_and(|kinds| !kinds.iter().any(is_runbook))
    }

    /// The Investigation's own runbooks, then those of the operator's namespace, which apply everywhere.
    /// The errors are those of the namespaces that could not be read.
    pub async fn runbooks(&self, operator_namespace: &str) -> (Vec<Arc<Runbook>>, Vec<SourceError>) {
        let reads = [&**self.scope.home(), operator_namespace].into_iter().unique().map(|name| self.runbooks_in(name));
        let (lists, errors): (Vec<_>, Vec<_>) = futures::future::join_all(reads).await.into_iter().partition_result();
        let runbooks = lists.iter().flat_map(|list| list.iter()).unique_by(|runbook| runbook.name_any());
        (runbooks.cloned().collect(), errors)
    }

    pub async fn kind(&self, spelling: &str) -> Result<Kind, SourceError> {
        let kind = self.kinds.find(&self.client, spelling).await?;
        kind.check_readable()?;
        Ok(kind)
    }

    /// Every kind that is served, each in its preferred version.
    pub async fn kinds(&self) -> Result<Arc<Vec<Kind>>, SourceError> {
        self.kinds.all(&self.client).await
    }

    /// Whole objects of any kind; `namespace` is `None` for all namespaces.
    pub async fn list_any(
        &self,
        kind: &Kind,
        namespace: Option<&Namespace>,
        name: Option<&str>,
    ) -> Result<Vec<DynamicObject>, SourceError> {
        self.map_any(kind, namespace, name, |object| object).await
    }

    /// The same, keeping only what `keep` makes of each object as its page arrives.
    pub async fn map_any<T>(
        &self,
        kind: &Kind,
        namespace: Option<&Namespace>,
        name: Option<&str>,
        keep: impl Fn(DynamicObject) -> T,
    ) -> Result<Vec<T>, SourceError> {
        kind.check_readable()?;
        let plural = &kind.resource.plural;
        let is_open = match kind.built_in() {
            "Node" | "StorageClass" => true,
            "Namespace" => name.is_some_and(|name| self.scope.namespace(Some(name)).is_ok()),
            _ => false,
        };
        let api: Api<DynamicObject> = match namespace {
            Some(namespace) if kind.namespaced => Api::namespaced_with(self.client.clone(), namespace, &kind.resource),
            _ if is_open => Api::all_with(self.client.clone(), &kind.resource),
            _ => self
                .scope
                .whole_cluster(&format!("reading {plural} across the cluster"))
                .map(|_| Api::all_with(self.client.clone(), &kind.resource))?,
        };
        let fields = name.map(checked).transpose()?.map(|name| format!("metadata.name={name}"));
        let _turn = match (&self.shared, name) {
            (Some(shared), None) => shared.whole_lists.acquire().await.ok(),
            _ => None,
        };
        let request = ListRequest::new(api, plural, fields.as_deref().unwrap_or_default());
        Ok(request.read_with(|json| decode_whole(json).map(&keep)).await?.items)
    }
}

/// Whether a binding's subjects name a ServiceAccount: as such, as a user, or by its namespace's group.
pub fn binds_account(subjects: Option<&[Subject]>, namespace: &str, account: &str) -> bool {
    subjects.into_iter().flatten().any(|subject| match &*subject.kind {
        "ServiceAccount" => {
            subject.name == account
                && subject.namespace.as_deref().is_none_or(|name| name.is_empty() || name == namespace)
        }
        "User" => {
            let named = subject.name.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
            named == Some((namespace, account))
        }
        _ => subject.name.strip_prefix("system:serviceaccounts:") == Some(namespace),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_is_bound_under_each_of_its_names() {
        let binds = |kind: &str, name: &str, namespace: Option<&str>| {
            let subject = Subject {
                kind: kind.into(),
                name: name.into(),
                namespace: namespace.map(String::from),
                api_group: None,
            };
            binds_account(Some(&[subject]), "shop", "robot")
        };
        assert!(binds("ServiceAccount", "robot", None) && binds("ServiceAccount", "robot", Some("shop")));
        assert!(binds("User", "system:serviceaccount:shop:robot", None));
        assert!(binds("Group", "system:serviceaccounts:shop", None));
        assert!(!binds("ServiceAccount", "robot", Some("bank")) && !binds("User", "robot", None));
        assert!(!binds("Group", "system:serviceaccounts:bank", None));
    }
}
