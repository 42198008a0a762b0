//! Answers requests to the Kubernetes API from a snapshot, so that a replay runs the same code as a live run.

use std::{collections::HashMap, convert::Infallible, fmt, sync::Arc};

use http::{Method, Request, Response, StatusCode};
use itertools::Itertools;
use jiff::Timestamp;
use kube::{Client, client::Body};
use reqwest::Url;
use serde_json::{json, value::RawValue};

use super::format::{ContainerLines, ListKey, RecordedList, Snapshot, decoded};
use crate::sources::{Failure, SourceError, error::NOT_RECORDED};

pub fn client(snapshot: Arc<Snapshot>) -> Client {
    let namespace = snapshot.namespace.clone();
    let serve = move |request: Request<Body>| {
        let (status, body) = match answer(&snapshot, &request) {
            Ok(body) => (StatusCode::OK, body),
            Err(error) => refusal(&error),
        };
        let mut response = Response::new(Body::from(body.into_bytes()));
        *response.status_mut() = status;
        std::future::ready(Ok::<_, Infallible>(response))
    };
    Client::new(tower::service_fn(serve), namespace)
}

fn refusal(error: &SourceError) -> (StatusCode, String) {
    let code = if error.failure == Failure::Invalid { StatusCode::BAD_REQUEST } else { StatusCode::GONE };
    let status = json!({"status": "Failure", "code": code.as_u16(), "reason": NOT_RECORDED, "message": error.message});
    (code, status.to_string())
}

fn lacking(what: impl fmt::Display) -> SourceError {
    SourceError::unconfigured(format!("the snapshot does not hold {what}"))
}

fn answer(snapshot: &Snapshot, request: &Request<Body>) -> Result<String, SourceError> {
    let unknown = || lacking(format!("{} {}", request.method(), request.uri().path()));
    let url = Url::parse(&format!("snapshot://{}", request.uri())).map_err(|_| unknown())?;
    let parameters: HashMap<_, _> = url.query_pairs().collect();
    let parameter = |name: &str| parameters.get(name).map_or("", |value| value);
    let segments: Vec<_> = url.path().split('/').skip(1).collect();
    let (group, rest) = match (request.method(), &segments[..]) {
        (&Method::GET, ["api", _, rest @ ..]) => ("", rest),
        (&Method::GET, ["apis", group, _, rest @ ..]) => (*group, rest),
        _ => return Err(unknown()),
    };
    let (namespace, plural) = match rest {
        ["namespaces", namespace, "pods", pod, "log"] => return log(snapshot, namespace, pod, &parameter),
        ["namespaces", namespace, plural] => (*namespace, *plural),
        [plural] => ("", *plural),
        _ => return Err(unknown()),
    };
    let key = ListKey {
        group: group.into(),
        plural: plural.into(),
        namespace: namespace.into(),
        fields: parameter("fieldSelector").into(),
    };
    let items = list(snapshot, &key)?.into_iter().map(RawValue::get).join(",");
    Ok(format!(r#"{{"metadata":{{}},"items":[{items}]}}"#))
}

fn list<'a>(snapshot: &'a Snapshot, key: &ListKey) -> Result<Vec<&'a RawValue>, SourceError> {
    let of_the_kind =
        || snapshot.lists.iter().filter(|list| list.key.group == key.group && list.key.plural == key.plural);
    let items = |list: &'a RecordedList| match &list.error {
        Some(error) => Err(lacking(format!("{}: {error}", key.plural))),
        None => Ok(list.items.iter().map(Box::as_ref)),
    };
    if let Some(list) = of_the_kind().find(|list| list.key == *key) {
        return Ok(items(list)?.collect());
    }
    // Otherwise the answer is a part of what was recorded whole.
    let is_everywhere = key.namespace.is_empty() && snapshot.whole_cluster;
    let mut whole = of_the_kind()
        .filter(|list| list.key.fields.is_empty() && (is_everywhere || list.key.namespace == key.namespace))
        .peekable();
    if whole.peek().is_none() {
        let place = if key.namespace.is_empty() { "the cluster" } else { &key.namespace };
        return Err(lacking(format!("{} in {place} {}", key.plural, key.fields).trim_end()));
    }
    whole.map(items).flatten_ok().filter_ok(|object| has_fields(object, &key.fields)).collect()
}

/// Whether an object passes a field selector such as `a.b=x,c!=y`.
fn has_fields(item: &RawValue, selector: &str) -> bool {
    if selector.is_empty() {
        return true;
    }
    let terms = || selector.split(',').filter_map(|term| term.split_once('='));
    // Most objects of a list lack the wanted value anywhere, which is far quicker to see than to decode them.
    if terms().any(|(path, wanted)| !path.ends_with('!') && !item.get().contains(wanted)) {
        return false;
    }
    let object = &decoded(item);
    terms().all(|(path, wanted)| {
        let value = path.trim_end_matches('!').split('.').fold(object, |value, key| &value[key]);
        (value.as_str().unwrap_or_default() == wanted) != path.ends_with('!')
    })
}

fn log<'a>(
    snapshot: &Snapshot,
    namespace: &str,
    pod: &str,
    parameter: &impl Fn(&str) -> &'a str,
) -> Result<String, SourceError> {
    let (container, previous) = (parameter("container"), parameter("previous") == "true");
    let is_it = |log: &&ContainerLines| {
        (&*log.namespace, &*log.pod, &*log.container, log.previous) == (namespace, pod, container, previous)
    };
    let log =
        snapshot.container_logs.iter().find(is_it).ok_or_else(|| lacking(format!("the log of {pod}/{container}")))?;
    if let Some(error) = &log.error {
        return Err(error.clone());
    }
    let since = parameter("sinceTime").parse().unwrap_or(Timestamp::MIN);
    let newest = &log.lines[log.lines.len().saturating_sub(parameter("tailLines").parse().unwrap_or(usize::MAX))..];
    Ok(newest.iter().filter(|(time, _)| *time >= since).map(|(time, text)| format!("{time} {text}\n")).collect())
}
