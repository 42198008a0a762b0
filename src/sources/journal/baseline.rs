//! What the journal keeps of an object, to set its next version against.

use std::time::Instant;

use k8s_openapi::api::core::v1::PodSpec;
use serde_json::Value;

use crate::{
    facts::{containers, referenced_config_maps},
    sources::packed::Packed,
};

/// What the allocator and a collection spend on each string, beside its text.
pub const STRING_BYTES: usize = 56;
/// Where kinds keep the spec of their pods.
const POD_SPECS: [&str; 3] = ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec", "/spec"];

#[derive(Clone)]
pub struct Baseline {
    pub uid: String,
    pub version: u64,
    /// Of its content before that was redacted, so that a secret's change is noticed.
    pub digest: u64,
    /// A redacted `Body`. Unset where changes are not recorded, or where there was no room for it.
    pub body: Option<Packed>,
    /// The stamps of its writers.
    pub writers: Vec<u64>,
    pub uses: MapUses,
    /// Whether its creation, edits and deletion are recorded.
    pub is_recorded: bool,
    /// A ConfigMap that was deleted while in use. It is often made again, with other values.
    pub is_gone: bool,
    /// A list that began later, and lacks the object, shows that it was deleted.
    pub seen_at: Instant,
}

impl Baseline {
    /// With its key, and with its part in the count of each ConfigMap's users.
    pub fn bytes(&self, name: &str) -> usize {
        let maps = self.uses.maps.iter().map(|map| 3 * (map.len() + STRING_BYTES));
        let variables = self.uses.variables.iter().flatten().map(|text| text.len() + STRING_BYTES);
        let own = 2 * size_of::<Self>() + name.len() + self.uid.len() + 3 * STRING_BYTES + 8 * self.writers.len();
        own + maps.chain(variables).sum::<usize>() + self.body_bytes()
    }

    pub fn body_bytes(&self) -> usize {
        self.body.as_ref().map_or(0, Packed::bytes)
    }
}

/// The ConfigMaps that a workload refers to.
#[derive(Clone, Default)]
pub struct MapUses {
    pub maps: Vec<String>,
    /// A map, one of its keys, and the variable that reads that key.
    pub variables: Vec<[String; 3]>,
}

impl MapUses {
    pub fn of(content: &Value) -> Self {
        let mut specs = POD_SPECS.iter().filter_map(|place| content.pointer(place));
        let spec = specs.find(|spec| spec["containers"].is_array());
        let Some(spec) = spec.and_then(|spec| serde_json::from_value::<PodSpec>(spec.clone()).ok()) else {
            return Self::default();
        };
        let mut variables = Vec::new();
        for variable in containers(&spec).flat_map(|container| container.env.iter().flatten()) {
            if let Some(source) = variable.value_from.as_ref().and_then(|source| source.config_map_key_ref.as_ref()) {
                variables.push([source.name.clone(), source.key.clone(), variable.name.clone()]);
            }
        }
        Self { maps: referenced_config_maps(&spec).into_iter().map(String::from).collect(), variables }
    }
}
