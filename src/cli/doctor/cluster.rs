//! The API server, the kubelet, and whether an operator leads.

use std::time::Duration;

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{authentication::v1::SelfSubjectReview, coordination::v1::Lease, core::v1::Pod};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{ListParams, LogParams},
};

use super::finding::{Finding, Level};
use crate::{api::Investigation, config::Settings, http::causes, sources::client_for};

const MIN_MINOR_VERSION: u32 = 32;
const PATIENCE: Duration = Duration::from_secs(20);
/// Several terms, so that clocks may differ.
const ABANDONED: SignedDuration = SignedDuration::from_secs(60);
const PODS_SAMPLED: u32 = 200;

/// The API server's own words, or else the whole chain of causes.
pub fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => causes(other),
    }
}

pub async fn connect() -> (Option<Client>, Finding) {
    match tokio::time::timeout(PATIENCE, greet()).await.context("no answer").flatten() {
        Ok((client, finding)) => (Some(client), finding),
        Err(error) => {
            let cause = causes(error.as_ref());
            (
                None,
                Level::Failure.about(
                    "cluster",
                    format!("{cause}; set KUBECONFIG, or run `helm test`. No other check of the cluster was made"),
                ),
            )
        }
    }
}

async fn greet() -> anyhow::Result<(Client, Finding)> {
    // The error can quote the kubeconfig, and so its keys.
    let config = Config::infer().await.ok().context("found no usable kubeconfig and no service account")?;
    let server = config.cluster_url.to_string();
    let client = client_for(config)?;
    let refused = |error| anyhow::anyhow!("cannot use {server}: {}", explain(&error));
    let version = client.apiserver_version().await.map_err(refused)?;
    let review = Api::all(client.clone()).create(&Default::default(), &SelfSubjectReview::default()).await;
    let user = review.map_err(refused)?.status.and_then(|status| status.user_info?.username).unwrap_or_default();
    let text = format!("Kubernetes {} at {server}, as {user}", version.git_version);
    let finding = match version.minor.trim_end_matches('+').parse::<u32>() {
        Ok(minor) if minor < MIN_MINOR_VERSION => {
            Level::Failure.about("cluster", format!("{text}; upgrade it to 1.{MIN_MINOR_VERSION} or later"))
        }
        _ => Level::Ok.about("cluster", text),
    };
    Ok((client, finding))
}

/// Pods whose logs should be readable. What cannot be listed shows under `rights`.
pub async fn running_pods(client: &Client, settings: &Settings) -> Vec<Pod> {
    let apis = match &settings.watch.namespaces[..] {
        [] => vec![Api::<Pod>::all(client.clone())],
        named => named.iter().map(|namespace| Api::namespaced(client.clone(), namespace)).collect(),
    };
    let running = ListParams::default().fields("status.phase=Running").limit(PODS_SAMPLED);
    let lists = apis.iter().map(|api| tokio::time::timeout(PATIENCE, api.list(&running)));
    futures::future::join_all(lists).await.into_iter().flatten().flatten().flatten().collect()
}

pub async fn kubelet(client: &Client, pods: &[Pod]) -> [Finding; 1] {
    let mut finding = Level::Warning.about("kubelet", "not tried: no running pod was found in the watched namespaces");
    // One pod may have just ended, or be on a node that is down.
    for pod in pods.iter().take(3) {
        let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
        let container =
            pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| container.name.clone()).next();
        let last_line = LogParams { container, tail_lines: Some(1), limit_bytes: Some(1000), ..LogParams::default() };
        let Err(error) = Api::<Pod>::namespaced(client.clone(), &namespace).log_stream(&name, &last_line).await else {
            return [Level::Ok.about("kubelet", format!("read the log of {namespace}/{name}"))];
        };
        let advice = "`kubectl logs` must work for the operator's account";
        finding = Level::Failure.about("kubelet", format!("{namespace}/{name}: {}; {advice}", explain(&error)));
    }
    [finding]
}

/// Only the API server can tell whether a selector is valid.
pub async fn selector(client: &Client, settings: &Settings) -> Option<Finding> {
    let labels = &settings.watch.labels;
    if labels.is_empty() {
        return None;
    }
    let api = Api::<Investigation>::namespaced(
        client.clone(),
        settings.watch.namespaces.first().unwrap_or(&settings.namespace),
    );
    Some(match api.list_metadata(&ListParams::default().labels(labels).limit(1)).await {
        Ok(_) => Level::Ok.about("watch", format!("only Investigations whose labels match {labels} are run")),
        Err(error) => Level::Failure.about("watch", format!("cannot list by watch.labels: {}", explain(&error))),
    })
}

pub async fn leader(client: &Client, settings: &Settings) -> [Finding; 1] {
    let place = format!("the Lease {}/{}", settings.namespace, settings.lease);
    let lease = Api::<Lease>::namespaced(client.clone(), &settings.namespace).get_opt(&settings.lease).await;
    let holder = |lease: Option<Lease>| {
        let spec = lease?.spec?;
        let is_fresh = Timestamp::now().duration_since(spec.renew_time?.0) < ABANDONED;
        spec.holder_identity.filter(|holder| is_fresh && !holder.is_empty())
    };
    [match lease.map(holder) {
        Ok(Some(holder)) => Level::Ok.about("operator", format!("{holder} holds {place}")),
        Ok(None) => Level::Warning.about("operator", format!("none holds {place}; start one, or read its log")),
        Err(error) => Level::Failure.about("operator", format!("cannot read {place}: {}", explain(&error))),
    }]
}
