//! The first look: the calls that the operator makes by itself, on the subject and then on its failing dependencies.

use std::sync::Arc;

use futures::{StreamExt, stream::FuturesOrdered};
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{
    api::{Caller, Outcome, Step, Target, canonical_kind},
    collect::{is_built_in_workload, node_names},
    facts::{Change, Picture, Topics, Workload, WorkloadId, node_of},
    gate::{Call, CallResult, Gate},
    rules::{MAX_HOPS, RankedSuspect, Start, bearing_on, failed_request, leads, rank, regressions_of, starts_of},
    sources::{ListedPod, Namespace, is_custom_group},
    text::names::mentions,
    trace::this_turn,
};

const MAX_STARTS: usize = 8;
const MAX_DEPENDENCIES: usize = 6;
/// Among fewer, following the target's calls reads them all anyway.
const MIN_NEIGHBOURS: usize = 3;
const MAX_GUESSES: usize = 3;
/// From this size on, a first look with a survey holds about 10 MiB.
const MANY_PODS: usize = 500;
/// How many of a survey's suspects are opened, beside those whose trouble must be explained.
const MAX_OPENED: usize = 3;
/// Further ones mostly repeat what the first ones show.
const MAX_SHOWN_WHOLE: usize = 2;

/// What the first look starts from.
pub struct ScanRequest<'a> {
    pub target: Option<&'a Target>,
    /// Text in which to look for names when there is no target.
    pub words: &'a str,
    pub is_from_alert: bool,
    pub is_check: bool,
    /// Shared by all runs. A first look holds a place from its survey of a large namespace to its end.
    pub large_surveys: &'a Semaphore,
}

impl ScanRequest<'_> {
    /// A broken workload that the look started from, where the request has no workload as its target.
    pub fn broken_start(&self, picture: &Picture) -> Option<String> {
        if self.target.is_some() && picture.is_pointed {
            return None;
        }
        let mut workloads = picture.states().map(|state| &state.facts.workload);
        workloads.find(|one| picture.starts.contains(&one.id) && one.is_unhealthy()).map(|one| one.id.to_string())
    }
}

/// Fills a picture as it goes, so that a look that is cut short leaves what it has read.
pub struct InitialScan<'a> {
    gate: &'a Gate,
    picture: &'a mut Picture,
    planned: Vec<Call>,
    opened: Vec<WorkloadId>,
    shown_whole: usize,
    large_surveys: &'a Semaphore,
    place: Option<SemaphorePermit<'a>>,
}

impl<'a> InitialScan<'a> {
    /// Steps that an interrupted run had recorded are read again, but not recorded again.
    pub async fn take(request: &ScanRequest<'a>, gate: &'a Gate, picture: &'a mut Picture) {
        let context = &gate.context;
        context.forget();
        *picture = Picture {
            now: context.clock().now,
            window: context.window(),
            is_past: context.is_past(),
            is_from_alert: request.is_from_alert,
            is_check: request.is_check,
            topics: Topics::of(request.words),
            ..Picture::default()
        };
        let mut scan = Self {
            gate,
            picture,
            planned: Vec::new(),
            opened: Vec::new(),
            shown_whole: 0,
            large_surveys: request.large_surveys,
            place: None,
        };
        match request.target {
            Some(target) => scan.start_from_target(target).await,
            None => scan.start_from_words(request.words, context.cluster.scope().home()).await,
        }
        if request.is_check {
            scan.look_for_check().await;
        }
        let max_workloads = scan.opened.len() + MAX_DEPENDENCIES;
        let mut from = 0;
        for _ in 0..MAX_HOPS {
            scan.run_planned().await;
            let found = leads(scan.picture, from);
            from = scan.picture.observed.len();
            for id in found {
                if scan.opened.len() < max_workloads
                    && let Some(workload) = scan.find(&id).await
                {
                    scan.plan_workload(&workload, "A dependency").await;
                }
            }
        }
        scan.run_planned().await;
        scan.follow_failed_request().await;
        scan.picture.is_whole = true;
        gate.recorder.edit(|status| {
            if let Some(turn) = &mut status.turn {
                turn.looked = true;
            }
        });
    }

    async fn find(&self, id: &WorkloadId) -> Option<Workload> {
        let context = &self.gate.context;
        context.inventory(&context.namespace_of(id).ok()?).await.ok()?.get(id).cloned()
    }

    /// Leaves out the namespace where it is the default.
    fn plan(&mut self, tool: &str, namespace: Option<&str>, mut arguments: Value, intent: &str) {
        let home = self.gate.context.cluster.scope().home();
        arguments["namespace"] = namespace.filter(|name| *name != &**home).into();
        arguments["intent"] = intent.into();
        if self.gate.offers(tool) {
            let arguments = arguments.as_object().cloned().ok_or_else(String::new);
            self.planned.push(Call {
                tool: tool.into(),
                arguments,
                by: Caller::Operator,
                round: 0,
                note: String::new(),
                refusal: None,
            });
        }
    }

    async fn plan_workload(&mut self, workload: &Workload, intent: &str) {
        if self.opened.contains(&workload.id) {
            return;
        }
        self.opened.push(workload.id.clone());
        let (context, id, place) = (&self.gate.context, &workload.id, Some(&*workload.id.namespace));
        let by_name = async { context.inventory(&context.namespace_of(id)?).await?.find(&id.name) };
        let is_unambiguous = by_name.await.is_ok_and(|found| found.id == *id);
        let plain = if is_unambiguous { id.name.clone() } else { format!("{}/{}", id.kind, id.name) };
        let name = workload.only_pod.as_ref().unwrap_or(&plain);
        // The survey has looked at it, so only what is unusual needs room.
        let surveyed = self.picture.survey().and_then(|survey| survey.facts.get(id));
        let suspects = self.picture.survey().map(|survey| bearing_on(self.picture, survey.facts));
        let is_quiet = suspects.as_ref().is_some_and(Vec::is_empty);
        // The fix mostly lies in the first suspect's spec or settings, and asking for them would cost a round.
        let is_first_suspect = suspects.unwrap_or_default().first().is_some_and(|one| one.object == id.culprit());
        // Where nothing stands out, the answer lies in ordinary lines of what was named or changed.
        let is_candidate = self.picture.starts.contains(id)
            && (self.picture.is_pointed || surveyed.is_some_and(|one| one.changes.iter().any(Change::affects_program)));
        let deserves_room = workload.is_unhealthy() || workload.restarts > 1 || (is_quiet && is_candidate);
        let is_whole = surveyed.is_none() || (deserves_room && self.shown_whole < MAX_SHOWN_WHOLE);
        let brief = (!is_whole).then_some(true);
        let brief_state = if is_first_suspect { None } else { brief };
        let is_unchanged = surveyed.is_some_and(|one| one.logs.is_some() && one.changes.is_empty());
        self.shown_whole += usize::from(is_whole);
        self.plan(
            "get_pod_status",
            place,
            json!({"pod_name": name, "brief": brief_state}),
            &format!("{intent}: its state"),
        );
        self.plan(
            "get_business_log",
            place,
            json!({"service_name": name, "brief": brief}),
            &format!("{intent}: its logs"),
        );
        if !is_unchanged {
            self.plan("get_recent_changes", place, json!({"workload_name": plain}), &format!("{intent}: what changed"));
        }
    }

    /// Health is shown only by a survey, and after a rollout by comparing the two revisions.
    async fn look_for_check(&mut self) {
        let home = self.gate.context.cluster.scope().home();
        self.plan("compare_revisions", None, json!({}), "The new revision beside the old");
        self.run_planned().await;
        if self.picture.survey().is_none() {
            let namespace = self.picture.starts.first().map_or(home.to_string(), |id| id.namespace.clone());
            self.survey(&namespace).await;
        }
        let callers = self.picture.comparison().into_iter().flat_map(|seen| &seen.facts.callers);
        let ailing = callers.filter(|caller| caller.is_broken || !regressions_of(caller).is_empty());
        for id in ailing.take(MAX_OPENED).map(|caller| caller.summary.id.clone()).collect::<Vec<_>>() {
            if let Some(workload) = self.find(&id).await {
                self.plan_workload(&workload, "A caller that got worse").await;
            }
        }
    }

    async fn follow_failed_request(&mut self) {
        let Some((request, workloads)) = failed_request(self.picture) else { return };
        for id in workloads {
            let arguments = json!({"service_name": format!("{}/{}", id.kind, id.name), "contains": request, "raw": true, "limit": 4});
            self.plan("get_business_log", Some(&id.namespace), arguments, "One failed request, across services");
        }
        self.run_planned().await;
    }

    async fn survey(&mut self, namespace: &str) {
        let context = &self.gate.context;
        let pods = async { context.cluster.list::<ListedPod>(&context.namespace(Some(namespace))?).await };
        if pods.await.is_ok_and(|pods| pods.len() >= MANY_PODS) {
            self.place = self.large_surveys.acquire().await.ok();
        }
        self.plan("survey_namespace", Some(namespace), json!({}), "First look: the namespace against its normal");
        self.run_planned().await;
    }

    /// Opens the survey's top suspects. With no subject, the trouble to explain is theirs.
    async fn open_suspects(&mut self) {
        let Some(survey) = self.picture.survey().map(|survey| survey.facts.clone()) else { return };
        let ranked = rank(&survey);
        if !self.picture.is_pointed {
            let starts = starts_of(&survey, &ranked);
            // Among many workloads, one that broke long ago need not be what today's question is about.
            let is_old = |one: &RankedSuspect<'_>| one.onset().is_some_and(|onset| onset < survey.window.start);
            let is_guess =
                survey.workloads.len() > MAX_STARTS && ranked.iter().filter(|one| one.is_acute()).all(is_old);
            self.picture.is_partial |= is_guess || starts.len() > MAX_STARTS;
            for start in starts.into_iter().take(MAX_STARTS) {
                match start {
                    Start::Service(name) => self.plan_description("Service", name, Some(&survey.namespace)),
                    Start::Workload(id) => {
                        self.picture.starts.push(id.clone());
                        if let Some(workload) = self.find(id).await {
                            self.plan_workload(&workload, "A suspect").await;
                        }
                    }
                }
            }
        }
        for suspect in bearing_on(self.picture, &survey).iter().take(MAX_OPENED).filter_map(|one| one.workload) {
            if let Some(workload) = self.find(suspect.id()).await {
                self.plan_workload(&workload, "A suspect").await;
            }
        }
    }

    fn plan_description(&mut self, kind: &str, name: &str, namespace: Option<&str>) {
        self.plan(
            "describe_resource",
            namespace,
            json!({"kind": kind, "resource_name": name}),
            "First look: its state",
        );
        if canonical_kind(kind) == "Node" {
            self.plan("get_system_metrics", None, json!({"node_ip": name}), "First look: its usage");
            self.plan("get_node_log", None, json!({"node_ip": name}), "First look: its log");
        }
    }

    async fn run_planned(&mut self) {
        let (gate, calls) = (self.gate, std::mem::take(&mut self.planned));
        let mut running: FuturesOrdered<_> =
            calls.iter().map(|call| async move { (call, gate.run_unrecorded(call).await) }).collect();
        while let Some((call, CallResult { step, facts, .. })) = running.next().await {
            if !matches!(step.outcome, Outcome::Ok | Outcome::Empty) {
                self.picture.failures.push(step.output.clone());
            }
            let is_same = |earlier: &&Step| {
                earlier.by == Caller::Operator && earlier.tool == call.tool && earlier.arguments == step.arguments
            };
            let earlier =
                gate.recorder.read(|status| this_turn(status).iter().find(is_same).map(|earlier| earlier.step));
            let number = earlier.unwrap_or_else(|| gate.recorder.record(step).step);
            self.picture.observed.extend(facts.into_iter().map(|observed| (number, observed)));
        }
        if !calls.is_empty() {
            gate.hide_learnt_secrets();
        }
    }

    async fn start_from_target(&mut self, target: &Target) {
        let (context, kind, name) = (&self.gate.context, canonical_kind(&target.kind), target.name.trim());
        let asked = if kind == "Namespace" { Some(name) } else { target.namespace.as_deref() };
        let namespace = context.namespace(asked);
        if let (Ok(namespace), "Namespace") = (&namespace, &*kind) {
            return self.start_from_words("", namespace).await;
        }
        self.picture.is_pointed = true;
        // Describing an object leads on to whatever pods it controls.
        if let Some(group) = target.api_group.as_deref().map(str::trim).filter(|group| is_custom_group(group)) {
            return self.plan_description(&format!("{kind}.{group}"), name, asked);
        }
        let (qualified, inventory) = (format!("{kind}/{name}"), async { context.inventory(&namespace?).await });
        let workload = if is_built_in_workload(&kind) {
            inventory.await.and_then(|inventory| inventory.find(&qualified))
        } else {
            return self.plan_description(&kind, name, asked);
        };
        let Ok(workload) = workload else {
            // The tools say why: near names, a grant that is missing, or the logs of what was deleted.
            self.plan("get_pod_status", asked, json!({"pod_name": qualified}), "First look: its state");
            return self.plan("get_business_log", asked, json!({"service_name": qualified}), "First look: its logs");
        };
        self.picture.starts.push(workload.id.clone());
        // Pods that are ready may be slow or failing because of a neighbour, which only a survey shows.
        if !workload.is_unhealthy() && self.has_many_neighbours(&workload.id).await {
            self.survey(&workload.id.namespace).await;
        }
        self.plan_workload(&workload, "First look").await;
        if self.picture.survey().is_none()
            && let Some(node) = workload.pods().next().and_then(node_of)
        {
            self.plan("get_system_metrics", None, json!({"node_ip": node}), "First look: its node's usage");
        }
        self.open_suspects().await;
    }

    async fn has_many_neighbours(&self, id: &WorkloadId) -> bool {
        let context = &self.gate.context;
        let inventory = async { context.inventory(&context.namespace_of(id)?).await };
        inventory.await.is_ok_and(|inventory| inventory.workloads.len() > MIN_NEIGHBOURS)
    }

    /// Plans a look at the Services, or else the nodes, that the words name.
    async fn plan_named_objects(&mut self, words: &str, services: &[Arc<Service>], namespace: &Namespace) {
        for service in services.iter().filter(|service| mentions(words, &service.name_any())).take(MAX_GUESSES) {
            self.plan_description("Service", &service.name_any(), Some(namespace));
        }
        let nodes = self.gate.context.cluster.nodes().await.unwrap_or_default();
        let named = nodes.iter().filter(|node| node_names(node).iter().any(|name| mentions(words, name)));
        named.take(MAX_GUESSES).for_each(|node| self.plan_description("Node", &node.name_any(), None));
    }

    async fn start_from_words(&mut self, words: &str, namespace: &Namespace) {
        let context = &self.gate.context;
        self.survey(namespace).await;
        let Ok(inventory) = context.inventory(namespace).await else { return };
        let is_named = |workload: &&Workload| {
            mentions(words, &workload.id.name) || workload.pods().any(|pod| mentions(words, &pod.name_any()))
        };
        let named: Vec<_> = inventory.workloads.iter().filter(is_named).collect();
        if named.is_empty() && !words.is_empty() {
            let services = context.cluster.list::<Service>(namespace).await.unwrap_or_default();
            self.plan_named_objects(words, &services, namespace).await;
        }
        let is_pointed = !(named.is_empty() && self.planned.is_empty());
        let may_miss_some = !is_pointed && !inventory.gaps.is_empty();
        (self.picture.is_pointed, self.picture.is_partial) = (is_pointed, may_miss_some || named.len() > MAX_STARTS);
        for workload in named.into_iter().take(MAX_STARTS) {
            self.picture.starts.push(workload.id.clone());
            self.plan_workload(workload, "First look").await;
        }
        self.open_suspects().await;
    }
}
