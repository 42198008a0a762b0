//! The objects of a snapshot.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{StreamExt, stream};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use crate::{
    collect::{
        config::{APPLIED_VALUES, VALUES_LEFT_OUT, applied_values, may_show_values, redacted_values},
        context::Context,
        events::is_visible,
        inventory::Inventory,
        nodes::visible_node,
        redaction::redact_object,
        storage::visible_volumes,
        webhooks::{WEBHOOK_KINDS, visible_webhooks},
    },
    sources::{
        Cluster, Kind, ListedPod, Namespace, SourceError, is_custom_group,
        snapshot::{ListKey, RecordedList, encoded},
    },
};

const READS_AT_ONCE: usize = 8;
const RBAC: &str = "rbac.authorization.k8s.io";

/// A kind's objects are left out where they are secret, are no evidence, or repeat another kind's.
fn is_recorded(kind: &Kind) -> bool {
    kind.check_readable().is_ok()
        && !matches!((&*kind.resource.group, &*kind.resource.kind), ("events.k8s.io", _) | ("", "ComponentStatus"))
}

fn recorded<T: Serialize>(key: ListKey, read: Result<Vec<T>, SourceError>) -> RecordedList {
    list_of(key, read.map(|objects| objects.iter().map(encoded).collect()))
}

fn list_of(key: ListKey, read: Result<Vec<Box<RawValue>>, SourceError>) -> RecordedList {
    match read {
        Ok(items) => RecordedList { key, items, error: None },
        Err(error) => RecordedList { key, items: Vec::new(), error: Some(error.message) },
    }
}

fn key(group: &str, plural: &str, namespace: &str, fields: &str) -> ListKey {
    ListKey { group: group.into(), plural: plural.into(), namespace: namespace.into(), fields: fields.into() }
}

/// Values stay only where a live run would show them.
fn visible_config_map(map: &ConfigMap, inventory: &Inventory, context: &Context) -> ConfigMap {
    let (name, applied, mut map) = (map.name_any(), applied_values(map), map.clone());
    map.annotations_mut().remove(APPLIED_VALUES);
    map.binary_data.iter_mut().flat_map(BTreeMap::values_mut).for_each(|value| value.0.clear());
    if !may_show_values(&name, inventory, context) {
        map.data.iter_mut().flat_map(BTreeMap::values_mut).for_each(String::clear);
        // Annotations of a ConfigMap often hold data too.
        map.metadata.annotations = Some(BTreeMap::from([(VALUES_LEFT_OUT.into(), "true".into())]));
        return map;
    }
    if let Some(applied) = applied
        && Some(&applied) != map.data.as_ref()
    {
        let values = redacted_values(&name, &applied, inventory, context);
        map.annotations_mut().insert(APPLIED_VALUES.into(), json!({"data": values}).to_string());
    }
    map.data = map.data.as_ref().map(|data| redacted_values(&name, data, inventory, context));
    map
}

async fn record_kind(kind: &Kind, inventory: &Inventory, context: &Context) -> RecordedList {
    let (cluster, namespace) = (&context.cluster, &inventory.namespace);
    let key = key(&kind.resource.group, &kind.resource.plural, namespace, "");
    match kind.built_in() {
        // The pods whose logs are read must be those that are recorded.
        "Pod" => {
            let pods = cluster.list::<ListedPod>(namespace).await;
            list_of(key, pods.map(|pods| pods.iter().map(|pod| encoded(&pod.to_whole())).collect()))
        }
        "ConfigMap" => {
            let maps = cluster.list::<ConfigMap>(namespace).await;
            recorded(key, maps.map(|maps| maps.iter().map(|map| visible_config_map(map, inventory, context)).collect()))
        }
        "Event" => {
            let events = cluster.events(namespace).await;
            recorded(
                key,
                events
                    .map(|events| events.iter().filter(|event| is_visible(event, cluster.scope())).cloned().collect()),
            )
        }
        _ => list_of(key, cluster.map_any(kind, Some(namespace), None, |object| encoded(&object)).await),
    }
}

pub async fn record_namespace(kinds: &[Kind], inventory: &Inventory, context: &Context) -> Vec<RecordedList> {
    let wanted = kinds.iter().filter(|kind| kind.namespaced && is_recorded(kind));
    stream::iter(wanted.map(|kind| record_kind(kind, inventory, context))).buffered(READS_AT_ONCE).collect().await
}

/// A cluster without the kind has no Runbooks.
pub async fn record_runbooks(context: &Context) -> Vec<RecordedList> {
    let mut lists = Vec::new();
    for namespace in [&**context.cluster.scope().home(), &context.settings.namespace].into_iter().unique() {
        let runbooks = context.cluster.runbooks_in(namespace).await;
        lists.push(recorded(key("inquest.dev", "runbooks", namespace, ""), runbooks.map(|all| all.to_vec())));
    }
    lists
}

/// The ClusterRoleBindings of the scope's accounts, without their names or other subjects, and the roles in use.
async fn record_cluster_roles(
    namespaces: &[Namespace],
    lists: &[RecordedList],
    context: &Context,
) -> Vec<RecordedList> {
    let mut bindings = Ok(Vec::new());
    for namespace in namespaces {
        let own = context.cluster.cluster_role_bindings_for(namespace).await;
        bindings = bindings.and_then(|all: Vec<_>| Ok([all, own?].concat()));
    }
    let bindings = recorded(key(RBAC, "clusterrolebindings", "", ""), bindings);
    let all_bindings = lists
        .iter()
        .filter(|list| list.key.plural == "rolebindings")
        .chain([&bindings])
        .flat_map(RecordedList::objects);
    let references =
        all_bindings.map(|mut binding| binding["roleRef"].take()).filter(|role| role["kind"] == "ClusterRole");
    let names: BTreeSet<_> = references.filter_map(|role| role["name"].as_str().map(String::from)).collect();
    let mut lists = vec![bindings];
    for name in names {
        let role = context.cluster.bound_cluster_role(&name).await;
        lists.push(recorded(key(RBAC, "clusterroles", "", &format!("metadata.name={name}")), role.map(Vec::from_iter)));
    }
    lists
}

/// What a scope may see of the cluster. `lists` are those of its namespaces.
pub async fn record_cluster(
    kinds: &[Kind],
    namespaces: &[Namespace],
    lists: &[RecordedList],
    nodes: &[Arc<Node>],
    context: &Context,
) -> Vec<RecordedList> {
    let cluster = &context.cluster;
    let visible_nodes = cluster.nodes().await.map(|all| all.iter().map(|node| visible_node(node, context)).collect());
    let mut found = vec![recorded(key("", "nodes", "", ""), visible_nodes)];
    for node in nodes {
        let (pods, events) = futures::join!(cluster.pods_on(node), cluster.node_events(node));
        found.push(recorded(key("", "pods", "", &Cluster::pods_on_fields(node)), pods));
        found.push(recorded(key("", "events", "default", &Cluster::node_events_fields(node)), events));
    }
    if cluster.scope().access().whole_cluster() {
        for kind in kinds.iter().filter(|kind| !kind.namespaced && is_recorded(kind) && kind.built_in() != "Node") {
            found.push(recorded(
                key(&kind.resource.group, &kind.resource.plural, "", ""),
                cluster.list_any(kind, None, None).await,
            ));
        }
        return found;
    }
    found.push(recorded(
        key("storage.k8s.io", "storageclasses", "", ""),
        cluster.storage_classes().await.map(|all| all.to_vec()),
    ));
    found.push(recorded(key("", "persistentvolumes", "", ""), visible_volumes(context).await));
    for kind in WEBHOOK_KINDS {
        let key = key("admissionregistration.k8s.io", &format!("{}s", kind.to_lowercase()), "", "");
        found.push(recorded(key, visible_webhooks(kind, namespaces, context).await));
    }
    for namespace in namespaces {
        let object = cluster.namespace(namespace).await.map(Vec::from_iter);
        found.push(recorded(key("", "namespaces", "", &format!("metadata.name={namespace}")), object));
    }
    found.extend(record_cluster_roles(namespaces, lists, context).await);
    found
}

#[derive(Deserialize)]
struct Named {
    metadata: Name,
}

#[derive(Deserialize)]
struct Name {
    name: String,
}

/// An object's name is no secret, even if some password equals it.
pub fn exempt_names(lists: &[RecordedList], context: &Context) {
    let items = lists.iter().flat_map(|list| &list.items);
    let named: Vec<Named> = items.filter_map(|item| serde_json::from_str(item.get()).ok()).collect();
    context.redactor.exempt(named.iter().map(|object| &*object.metadata.name));
}

pub fn redact_lists(lists: &mut [RecordedList], context: &Context) {
    let redactor = &context.redactor;

    for list in lists {
        list.error = list.error.as_ref().map(|error| context.brief(error, 500));
        let is_custom = is_custom_group(&list.key.group);
        let is_config_map = list.key.plural == "configmaps";
        list.edit_objects(|object| {
            // These were redacted one by one, and as one text they would be hidden whole.
            let applied = object
                .pointer_mut("/metadata/annotations")
                .and_then(Value::as_object_mut)
                .and_then(|all| all.shift_remove(APPLIED_VALUES));
            redact_object(object, redactor);
            if let Some(Value::String(applied)) = applied
                && is_config_map
            {
                let mut applied: Value = serde_json::from_str(&applied).unwrap_or_default();
                redact_object(&mut applied, redactor);
                object["metadata"]["annotations"][APPLIED_VALUES] = applied.to_string().into();
            }
            // A custom kind may hold a secret under any name.
            if is_custom && let Value::Object(fields) = object {
                fields.iter_mut().filter(|(key, _)| *key != "metadata").for_each(|(_, part)| redactor.json(part));
            }
        });
    }
}
