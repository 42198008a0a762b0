//! What was read, as typed data. Nothing here has a client or a clock, and nothing here holds a secret.

mod admission;
mod changes;
mod comparison;
mod config;
mod datastore;
mod deployer;
mod events;
mod fields;
mod file_changes;
mod history;
mod logs;
mod nodes;
mod owners;
mod picture;
mod placement;
mod pod_names;
mod pods;
mod policy;
mod rbac;
mod rollout;
mod scaling;
mod series;
mod service;
mod shifts;
mod spec;
mod state;
mod storage;
mod survey;
mod topics;
mod usage;
mod workload;

pub use admission::{Quota, Webhook, WebhookBackend, WebhookConfiguration};
pub use changes::{Change, ChangeKind, Recorded, Verb};
pub use comparison::{Behaviour, Compared, Comparison, digest_name, requests_in};
pub use config::{Config, ConfigKey, ConfigMapFacts, Setting, entries};
pub use datastore::{Activity, DatastoreFacts, Measure, Party, ReplicaProgress, Session, SessionNames, Topic};
pub use deployer::{Deployer, DeployerKind, Drift, Origin};
pub use events::{EventSummary, last_seen};
pub use fields::{Field, FieldChange, FieldValue, NOT_KEPT, Within, field_changes, flatten, inline};
pub use file_changes::file_changes;
pub use history::{Coverage, History, Lapse, Trouble};
pub use logs::{
    Failures, Group, Grouped, Grouper, Line, LogFacts, LogHistory, LogPattern, LogSource, Logs, MAX_LINE_BYTES,
    NO_HOST, NumberField, OF_A_CALL, RawLine, Route, Served, Severity, Stream, Unread, at_least, in_any_case,
    is_continuation, is_failure, number_fields, take_unfinished, traffic_of,
};
pub use nodes::{
    NodeFacts, NodePods, addresses, allocatable, is_control_plane, is_cordoned, platform, taint_text, taints,
    trouble_conditions, troubles, untolerated,
};
pub use owners::{Edit, Owner, controller_of, controller_uid, created_at, last_edit};
pub use picture::{Fact, Observed, Picture, Seen};
pub use placement::{Candidate, NodeFit, Obstacle, Placement, Shortage};
pub use pod_names::{could_name_pod, escaped, pod_pattern};
pub use pods::{
    containers_with_status, holds_node, is_leftover, is_ready, is_server, is_troubled, node_of, phase, ready_since,
    restarts, revision, statuses, terminations, unscheduled, waits_for_node,
};
pub use policy::{CalledPort, Denial, Direction, NAMESPACE_LABEL, Peer, denial, isolates};
pub use rbac::{Binding, Grant, Held, Right, Withheld, resembles};
pub use rollout::{Progress, RolloutState, rollout_kinds};
pub use scaling::{Autoscaler, Budget};
pub use series::{Series, highest, mean, summed};
pub use service::{DeadRoute, Link, Links, ServiceFacts, ServiceFault, UnknownHost, Unserved, hosts, target_port};
pub use shifts::{Shift, Signal, find_drop, find_rise, find_shift, has_baseline};
pub use spec::{
    claim_names, command_line, config_maps_in, containers, is_selected, is_token_volume, lacks_cluster_dns, limit,
    pairs, pod_limit, port_text, probed_port, probes, referenced_config_maps, referenced_secrets, requested, volume_at,
};
pub use state::{Maker, NodeMemory, Report, WorkloadState};
pub use storage::{Claim, ClaimClass, Mismatch, VolumeFit};
pub use survey::{FullQuota, Survey, Surveyed};
pub use topics::Topics;
pub use usage::{ContainerUsage, NodeMeasure, NodeUsage, Usage};
pub use workload::{Detail, Workload, WorkloadId, WorkloadSummary};
