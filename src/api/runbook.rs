//! A team's own instructions for the model.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Instructions for investigations in this namespace, or in every namespace if it is the operator's.
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[kube(
    group = "inquest.dev",
    version = "v1alpha1",
    kind = "Runbook",
    namespaced,
    doc = "A team's instructions for investigating an alert or a workload.",
    printcolumn = r#"{"name":"Description","type":"string","jsonPath":".spec.description"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct RunbookSpec {
    /// When this runbook helps. The model reads the instructions if it sounds useful.
    #[serde(default)]
    #[schemars(length(max = 300))]
    pub description: String,
    /// The model is given the whole runbook when one of these matches.
    #[serde(default)]
    pub r#match: RunbookMatch,
    /// Log lines that hold one of these texts are known noise: they are counted, and never lead. It holds for
    /// match.workloads, or else for the whole namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(min = 1, max = 300)))]
    pub ignore: Vec<String>,
    /// The instructions, in Markdown.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 8000))]
    pub instructions: String,
}

/// The alerts and workloads that a runbook is for. Letter case is ignored.
#[derive(JsonSchema, Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default)]
pub struct RunbookMatch {
    /// Alert names.
    #[schemars(length(max = 100))]
    pub alerts: Vec<String>,
    /// Workload names.
    #[schemars(length(max = 100))]
    pub workloads: Vec<String>,
}

impl RunbookMatch {
    /// People also write a workload as kubectl takes it, such as `deploy/api`.
    pub fn workload_names(&self) -> impl Iterator<Item = &str> {
        self.workloads.iter().map(|name| name.rsplit('/').next().unwrap_or_default().trim())
    }
}
