//! Cuts the bulk out of an object's JSON, since skipping it is quicker than decoding it.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Object<'a, S> {
    #[serde(borrow)]
    metadata: Option<Metadata<'a>>,
    spec: Option<S>,
}

#[derive(Deserialize)]
struct Metadata<'a> {
    #[serde(borrow, rename = "managedFields")]
    managers: Option<Vec<Manager<'a>>>,
}

#[derive(Deserialize)]
struct Manager<'a> {
    #[serde(borrow, rename = "fieldsV1")]
    fields: Option<BTreeMap<Cow<'a, str>, &'a RawValue>>,
}

/// Of a pod, or of a ReplicaSet.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec<'a> {
    #[serde(borrow)]
    containers: Option<Vec<Container<'a>>>,
    init_containers: Option<Vec<Container<'a>>>,
    template: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Container<'a> {
    #[serde(borrow)]
    env: Option<&'a RawValue>,
}

/// What was cut out of a pod or a ReplicaSet.
#[derive(Default)]
pub struct Bulk<'a> {
    /// The `env` of each container, and then of each init container.
    pub variables: Vec<Option<&'a RawValue>>,
    pub template: Option<&'a RawValue>,
}

/// Of each manager's fields, only the top ones are of use: they tell an edit from a new label.
fn deep_managed_fields(metadata: Option<Metadata<'_>>) -> Vec<&RawValue> {
    let managers = metadata.and_then(|metadata| metadata.managers).unwrap_or_default();
    managers.into_iter().filter_map(|manager| manager.fields).flat_map(BTreeMap::into_values).collect()
}

/// `json` with null in place of each of `parts`, which borrow from it and do not overlap.
fn with_nulls(json: &str, mut parts: Vec<&RawValue>) -> String {
    let offset_of = |part: &RawValue| part.get().as_ptr().addr() - json.as_ptr().addr();
    parts.sort_by_key(|part| offset_of(part));
    let (mut rest, mut position) = (String::with_capacity(json.len()), 0);
    for part in parts {
        rest.push_str(&json[position..offset_of(part)]);
        rest.push_str("null");
        position = offset_of(part) + part.get().len();
    }
    rest + &json[position..]
}

/// For an object of any kind.
pub fn without_deep_managed_fields(json: &str) -> serde_json::Result<String> {
    let object: Object<'_, IgnoredAny> = serde_json::from_str(json)?;
    Ok(with_nulls(json, deep_managed_fields(object.metadata)))
}

/// For a pod or a ReplicaSet. What is left also lacks the deep managed fields.
pub fn split_off_bulk(json: &str) -> serde_json::Result<(String, Bulk<'_>)> {
    let object: Object<'_, Spec<'_>> = serde_json::from_str(json)?;
    let Spec { containers, init_containers, template } = object.spec.unwrap_or_default();
    let containers = containers.into_iter().chain(init_containers).flatten();
    let bulk = Bulk { variables: containers.map(|container| container.env).collect(), template };
    let mut parts = deep_managed_fields(object.metadata);
    parts.extend(bulk.variables.iter().flatten().copied().chain(template));
    Ok((with_nulls(json, parts), bulk))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_the_bulk_is_cut_in_whatever_order_and_spacing_it_comes() {
        let pod = |env: Value, below: Value| {
            json!({
                "spec": {"initContainers": [{"env": env, "name": "订单"}], "containers": [{"name": "app"}, {"env": env}]},
                "metadata": {"managedFields": [{"fieldsV1": {"f:spec": below, "f:\"metadata": below}}, {}]},
                "status": {"env": "stays"},
            })
        };
        let env = json!([{"name": "A", "value": "\"env\": ["}]);
        let whole = pod(env.clone(), json!({"f:containers": {}}));
        for text in [format!("{whole}"), format!("{whole:#}")] {
            let (rest, bulk) = split_off_bulk(&text).unwrap();
            assert_eq!(rest.parse::<Value>().unwrap(), pod(Value::Null, Value::Null));
            assert_eq!(json!(bulk.variables), json!([null, env, env]));
            let rest = without_deep_managed_fields(&text).unwrap();
            assert_eq!(rest.parse::<Value>().unwrap(), pod(env.clone(), Value::Null));
        }
    }

    #[test]
    fn a_custom_kind_may_have_any_spec() {
        let text = r#"{"metadata":{},"spec":{"containers":3}}"#;
        assert_eq!(without_deep_managed_fields(text).unwrap(), text);
    }
}
