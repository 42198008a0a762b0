//! Serves an agent from outside, which brings its own model and its own loop.
//!
//! Each call gets a gate of its own, so it reads the cluster afresh and can be dropped at any point. Only the steps
//! that were served, the facts of the latest first look and the redactor's memory outlast a call. All are bounded.

use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{
    Ending, Standalone,
    advice::add_advice,
    conclusion::{conclude_by_rules, store_conclusion},
    scan::{InitialScan, ScanRequest},
    served::{Question, Served},
    task::task,
    turn::TurnSettings,
};
use crate::{
    agent::{Checked, briefing, check_conclusion, result_text},
    api::{Caller, Conclusion, Investigation, InvestigationSpec, InvestigationStatus, Outcome, Period, RULES},
    collect::Context,
    facts::Picture,
    gate::{Call, Gate},
    redact::Redactor,
    sync::lock,
    text::fenced,
    tools::{HISTORY, READING, Tool},
    trace::{Recorder, this_turn},
};

/// Stands where a conclusion names its model.
const CONCLUDED_BY: &str = "mcp";
/// Agents cut or refuse a tool's result that is much longer.
const MAX_FIRST_LOOK_TOKENS: usize = 8000;

/// What the agent reads, or why its call failed. Both are redacted.
pub type Answer<T = String> = Result<T, String>;

/// One agent's connection.
pub struct Guest {
    redactor: Redactor,
    served: Mutex<Served>,
}

/// What one call works with.
struct Opened {
    investigation: Investigation,
    plan: TurnSettings,
    gate: Gate,
}

/// As one line of JSON. It quotes the cluster, so it is fenced.
pub fn conclusion_text(status: &InvestigationStatus) -> String {
    fenced(&serde_json::json!(status.conclusion).to_string())
}

/// Returns the gaps, where some cannot be read.
async fn read_runbooks(context: &mut Context) -> Vec<String> {
    let (runbooks, failures) = context.cluster.runbooks(&context.settings.namespace).await;
    context.runbooks = runbooks;
    failures.into_iter().map(|error| error.message).collect()
}

impl Guest {
    pub fn new(redactor: &Redactor) -> Self {
        Self { redactor: redactor.with_fresh_salt(), served: Mutex::default() }
    }

    /// All that its gate knows. None of them changes anything, or reaches a server or a toolset.
    pub fn tools() -> Vec<Arc<Tool>> {
        READING.iter().chain([&*HISTORY]).cloned().collect()
    }

    fn open(&self, engine: &Standalone, mut spec: InvestigationSpec) -> Answer<Opened> {
        let (runner, settings, stores) = (&engine.runner, &engine.settings, &engine.sources.stores);
        spec.model = Some(RULES.to_owned());
        if let Some(recorded) = stores.recorded_range() {
            spec.window.get_or_insert_with(|| Period(recorded.length()).to_string());
        }
        let mut investigation = Investigation::new("", spec);
        investigation.metadata.namespace = Some(engine.scope.home().to_string());
        let mut status = InvestigationStatus::default();
        let plan = runner
            .open(&investigation, &mut status)
            .and_then(|()| TurnSettings::of(&investigation, &status, settings))
            .map_err(|stop| format!("Bad arguments: {}.", stop.message.trim_start_matches("spec.")))?;
        let cluster = runner.cluster(engine.scope.clone());
        let context =
            Context::new(cluster, stores.clone(), settings.clone(), self.redactor.for_next_call(), plan.window);
        let gate = Gate::new(context, Recorder::new(status).0, Arc::new(|_| {})).with_only(&Self::tools());
        Ok(Opened { investigation, plan, gate })
    }

    /// The names of the tools that can work with the engine's sources.
    pub async fn usable_tools(&self, engine: &Standalone) -> Answer<Vec<String>> {
        let mut gate = self.open(engine, InvestigationSpec::default())?.gate;
        read_runbooks(&mut gate.context).await;
        Ok(gate.specs().into_iter().map(|spec| spec.name).collect())
    }

    pub async fn call(&self, engine: &Standalone, tool: &str, arguments: Map<String, Value>) -> Answer {
        let mut gate = self.open(engine, InvestigationSpec::default())?.gate;
        // They also say which log lines are known noise.
        let gaps = read_runbooks(&mut gate.context).await;
        let lacks_runbooks = tool == "get_runbook" && gate.context.runbooks.is_empty();
        let call = Call {
            tool: tool.to_owned(),
            arguments: Ok(arguments),
            by: Caller::Model,
            round: 1,
            note: String::new(),
            refusal: if lacks_runbooks { gaps.into_iter().next() } else { None },
        };
        let mut step = gate.run_unrecorded(&call).await.step;
        step.step = 1;
        let mut status = InvestigationStatus { trace: vec![step], ..InvestigationStatus::default() };
        lock(&self.served).add(&mut status, Timestamp::now());
        let step = &status.trace[0];
        let text = result_text(step, &step.output);
        if matches!(step.outcome, Outcome::Ok | Outcome::Empty) { Ok(text) } else { Err(text) }
    }

    /// The briefing that Inquest's own model would get, and then what the rules make of it.
    pub async fn diagnose(&self, engine: &Standalone, spec: InvestigationSpec) -> Answer {
        let Opened { investigation, plan, mut gate } = self.open(engine, spec)?;
        let gaps = read_runbooks(&mut gate.context).await;
        let request = ScanRequest {
            target: investigation.spec.target.as_ref(),
            words: &plan.words,
            is_from_alert: false,
            is_check: false,
            large_surveys: &engine.runner.large_surveys,
        };
        let mut picture = Picture::default();
        InitialScan::take(&request, &gate, &mut picture).await;
        let mut conclusion = conclude_by_rules(&picture, plan.is_chinese, &gate);
        add_advice(&mut conclusion, &picture, plan.is_chinese, &gate.context).await;
        conclusion.gaps.extend(gaps);
        store_conclusion(conclusion, Picture::default(), &gate);
        let task = task(&investigation, &plan, &gate).await;

        let mut status = gate.recorder.read(InvestigationStatus::clone);
        let mut served = lock(&self.served);
        let offset = served.add(&mut status, Timestamp::now());
        picture.observed.iter_mut().for_each(|(step, _)| *step += offset);
        served.question.broken = request.broken_start(&picture);
        served.question.picture = picture;
        served.question.window.clone_from(&status.window);
        served.question.spec = investigation.spec;
        drop(served);
        let first_look = briefing(&task, &status, |_| true, MAX_FIRST_LOOK_TOKENS);
        let text = format!("{first_look}\n\nThe rules' findings:\n{}", conclusion_text(&status));
        let has_read = status.trace.iter().any(|step| matches!(step.outcome, Outcome::Ok | Outcome::Empty));
        if has_read { Ok(text) } else { Err(text) }
    }

    /// Gives `gate` the steps that were served, and holds the conclusion against them.
    fn check(&self, arguments: Map<String, Value>, question: &Question, gate: &Gate) -> Answer<Conclusion> {
        let (context, steps) = (&gate.context, lock(&self.served).steps(Timestamp::now()).to_vec());
        let citable = match (steps.first(), steps.last()) {
            (Some(first), Some(last)) => format!("Steps {} to {} can be cited", first.step, last.step),
            _ => "No step is recent enough to be cited".to_owned(),
        };
        gate.recorder.edit(|status| status.trace = steps);
        gate.hide_learnt_secrets();
        gate.recorder.edit(|status| status.turn.iter_mut().for_each(|turn| turn.first_step = question.first_step));
        let checked = gate.recorder.read(|status| {
            check_conclusion(arguments, &status.trace, this_turn(status), question.broken.as_deref(), context)
        });
        let Checked { conclusion, problems } = checked.map_err(|problem| context.brief_echo(&problem, 2000))?;
        if !problems.is_empty() {
            return Err(format!(
                "Not accepted: {}. {citable}; if the cluster has changed since, call diagnose again. \
                Mend this, or conclude Inconclusive.",
                context.brief_echo(&problems.join("; "), 2000)
            ));
        }
        Ok(Conclusion { by: CONCLUDED_BY.to_owned(), ..conclusion })
    }

    /// A finished Investigation, without a name, if the conclusion passes every check.
    pub async fn conclude(&self, engine: &Standalone, arguments: Map<String, Value>) -> Answer<Investigation> {
        let mut question = lock(&self.served).question(Timestamp::now());
        if question.spec.target.is_none() && question.spec.question.is_none() {
            question.spec.target = Some(engine.default_target());
        }
        let Opened { mut investigation, plan, gate } = self.open(engine, question.spec.clone())?;
        let mut conclusion = self.check(arguments, &question, &gate)?;
        lock(&self.served).question.is_concluded = true;
        add_advice(&mut conclusion, &question.picture, plan.is_chinese, &gate.context).await;

        let cited: Vec<_> = conclusion.evidence.iter().map(|cited| cited.step).collect();
        store_conclusion(conclusion, question.picture, &gate);
        let mut status = gate.recorder.read(InvestigationStatus::clone);
        status.trace.retain(|step| step.step >= question.first_step || cited.contains(&step.step));
        status.window = question.window.or(status.window);
        let started = this_turn(&status).first().and_then(|step| step.started_at.clone());
        if let Some(turn) = &mut status.turn {
            turn.model = CONCLUDED_BY.to_owned();
            turn.started_at = started.unwrap_or(turn.started_at.clone());
            investigation.metadata.creation_timestamp = Some(turn.started_at.clone());
        }
        Ending::Completed.stage(&status).describe(&mut status, None, &self.redactor.without_memory());
        let spec = &mut investigation.spec;
        spec.model = None;
        spec.question = spec.question.as_deref().map(|words| self.redactor.echo(words));
        investigation.status = Some(status);
        Ok(investigation)
    }
}
