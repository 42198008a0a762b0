//! Objects in the form in which runs keep them: without what no run reads, and with their bulk compressed.

use std::{
    any::{Any, TypeId},
    borrow::Cow,
    fmt::Debug,
    sync::{Arc, OnceLock},
};

use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::{ReplicaSet, ReplicaSetStatus},
        core::v1::{
            ConfigMap, Container, ContainerPort, EnvVar, Event, Node, NodeStatus, Pod, PodSpec, PodTemplateSpec,
        },
    },
};
use kube::{Resource, api::ObjectMeta};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    bulk::{Bulk, split_off_bulk, without_deep_managed_fields},
    packed::Packed,
};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A built-in kind.
pub trait Readable: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static {}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Readable for K {}

pub type Objects<K> = Arc<Vec<Arc<K>>>;

pub fn decode_lean<K: Readable>(json: &str) -> serde_json::Result<K> {
    let (rest, bulk) = if [TypeId::of::<ListedPod>(), TypeId::of::<ListedReplicaSet>()].contains(&TypeId::of::<K>()) {
        split_off_bulk(json)?
    } else {
        (without_deep_managed_fields(json)?, Bulk::default())
    };
    let mut object: K = serde_json::from_str(&rest)?;
    // A ConfigMap's shows what its values were before an edit.
    if !(&object as &dyn Any).is::<ConfigMap>()
        && let Some(annotations) = &mut object.meta_mut().annotations
    {
        annotations.remove(LAST_APPLIED);
    }
    if let Some(managed) = &mut object.meta_mut().managed_fields {
        managed.retain(|entry| entry.subresource.as_deref() != Some("status"));
    }
    let any: &mut dyn Any = &mut object;
    if let Some(node) = any.downcast_mut::<Node>() {
        *node = lean_node(node);
    } else if let Some(pod) = any.downcast_mut::<ListedPod>() {
        if bulk.variables.iter().any(Option::is_some) {
            pod.variables = Some(Packed::new(&serde_json::to_string(&bulk.variables)?));
        }
    } else if let Some(set) = any.downcast_mut::<ListedReplicaSet>() {
        set.template = bulk.template.map(|template| Packed::new(template.get()));
    } else if let Some(event) = any.downcast_mut::<Event>() {
        event.metadata.managed_fields = None;
    }
    // A decoded list has room for four items at least, and one container takes 2 kB. A copy has no room to spare.
    Ok(object.clone())
}

/// A node without its images, volumes and annotations, which are most of it and may name any tenant.
pub fn lean_node(node: &Node) -> Node {
    let ObjectMeta { name, uid, resource_version, labels, creation_timestamp, .. } = node.metadata.clone();
    Node {
        metadata: ObjectMeta { name, uid, resource_version, labels, creation_timestamp, ..ObjectMeta::default() },
        spec: node.spec.clone(),
        status: node.status.as_ref().map(|status| NodeStatus {
            addresses: status.addresses.clone(),
            allocatable: status.allocatable.clone(),
            capacity: status.capacity.clone(),
            node_info: status.node_info.clone(),
            conditions: status.conditions.clone(),
            ..NodeStatus::default()
        }),
    }
}

/// A pod of a list. A decoded variable takes 350 bytes, and those of most pods are never looked at.
#[derive(Debug, Deserialize)]
#[serde(from = "Pod")]
pub struct ListedPod {
    brief: Arc<Pod>,
    /// The JSON of each container's `env`, where that was taken out of `brief`.
    variables: Option<Packed>,
    whole: OnceLock<Arc<Pod>>,
    anonymous: OnceLock<Arc<Pod>>,
}

impl From<Pod> for ListedPod {
    fn from(pod: Pod) -> Self {
        Self { brief: Arc::new(pod), variables: None, whole: OnceLock::new(), anonymous: OnceLock::new() }
    }
}

/// Copies the pod itself, so that the copy of a newly decoded one has no room to spare.
impl Clone for ListedPod {
    fn clone(&self) -> Self {
        Self { variables: self.variables.clone(), ..Pod::clone(&self.brief).into() }
    }
}

fn containers_mut(pod: &mut Pod) -> impl Iterator<Item = &mut Container> {
    pod.spec.iter_mut().flat_map(|spec| spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten()))
}

/// What a pod reserves on its node, and nothing else about it.
fn only_requests(pod: &Pod) -> Pod {
    let host_port = |port: &ContainerPort| {
        Some(ContainerPort { host_port: Some(port.host_port?), protocol: port.protocol.clone(), ..Default::default() })
    };
    let bare = |container: &Container| Container {
        ports: container.ports.as_ref().map(|ports| ports.iter().filter_map(host_port).collect()),
        resources: container.resources.clone(),
        restart_policy: container.restart_policy.clone(),
        ..Container::default()
    };
    let spec = pod.spec.as_ref().map(|spec| PodSpec {
        containers: spec.containers.iter().map(bare).collect(),
        init_containers: spec.init_containers.as_ref().map(|all| all.iter().map(bare).collect()),
        overhead: spec.overhead.clone(),
        resources: spec.resources.clone(),
        ..PodSpec::default()
    });
    Pod { spec, ..Pod::default() }
}

impl ListedPod {
    /// It may lack its containers' `env`.
    pub fn brief(&self) -> &Arc<Pod> {
        &self.brief
    }

    /// As another tenant may see it.
    pub fn anonymous(&self) -> &Arc<Pod> {
        self.anonymous.get_or_init(|| Arc::new(only_requests(&self.brief)))
    }

    pub fn whole(&self) -> &Arc<Pod> {
        if self.variables.is_none() {
            return &self.brief;
        }
        self.whole.get_or_init(|| Arc::new(self.to_whole()))
    }

    /// The same as a copy, which it does not keep.
    pub fn to_whole(&self) -> Pod {
        let variables: Vec<Option<Vec<EnvVar>>> = self.variables.as_ref().and_then(Packed::decode).unwrap_or_default();
        let mut pod = Pod::clone(&self.brief);
        for (container, env) in containers_mut(&mut pod).zip(&variables) {
            container.env.clone_from(env);
        }
        pod
    }
}

impl Resource for ListedPod {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        Pod::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        Pod::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        Pod::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        Pod::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.brief.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut Arc::make_mut(&mut self.brief).metadata
    }
}

/// A ReplicaSet of a list. Most are old revisions, whose templates are decoded only for a history.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = ReplicaSet)]
pub struct ListedReplicaSet {
    pub metadata: ObjectMeta,
    #[serde(default)]
    spec: ListedSpec,
    pub status: Option<ReplicaSetStatus>,
    #[serde(skip)]
    template: Option<Packed>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct ListedSpec {
    replicas: Option<i32>,
}

impl ListedReplicaSet {
    pub fn replicas(&self) -> i32 {
        self.spec.replicas.unwrap_or(1)
    }

    pub fn template(&self) -> Option<PodTemplateSpec> {
        self.template.as_ref()?.decode()
    }
}

#[cfg(test)]
mod tests {
    use kube::ResourceExt;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_packed_pod_gives_each_container_its_variables_back() {
        let with = |name: &str| json!({"name": name, "env": [{"name": "WHO", "value": name}]});
        let spec = json!({"containers": [{"name": "bare"}, with("app")], "initContainers": [with("setup")]});
        let json = json!({"metadata": {"name": "api"}, "spec": spec}).to_string();
        let listed: ListedPod = decode_lean(&json).unwrap();
        assert!(!json!(listed.brief()).to_string().contains("WHO"));
        assert_eq!(**listed.whole(), serde_json::from_str::<Pod>(&json).unwrap());
    }

    #[test]
    fn only_a_config_map_keeps_what_was_last_applied() {
        let json = json!({"metadata": {"annotations": {LAST_APPLIED: "{}", "team": "a"}}}).to_string();
        assert_eq!(decode_lean::<ConfigMap>(&json).unwrap().annotations().len(), 2);
        assert_eq!(Vec::from_iter(decode_lean::<Pod>(&json).unwrap().annotations().keys()), ["team"]);
    }
}
