//! Puts the request, and what surrounds it, into words for a model.

use std::sync::{Arc, LazyLock};

use kube::ResourceExt;
use regex::Regex;

use super::turn::{TurnSettings, given};
use crate::{
    actions::ACTING_GUIDANCE,
    agent::Task,
    api::{Alert, Investigation, Runbook},
    collect::Context,
    gate::Gate,
    text::{
        cut, fenced,
        names::{listed, mentions},
    },
    tools::datastores_line,
};

const MAX_MATCHED_RUNBOOKS: usize = 3;
const MAX_LISTED_RUNBOOKS: usize = 30;

/// In words, or in pairs of Chinese characters.
const MAX_GREETING_WORDS: usize = 5;

fn surroundings(context: &Context) -> String {
    let (clock, window, scope) = (context.clock(), context.window(), context.cluster.scope());
    let time = |time| clock.zone.to_datetime(time).strftime("%F %T");
    let others = match scope.access().whole_cluster() {
        true => "every other (`*` lists across all)".to_owned(),
        false => listed(scope.named().skip(1), 20),
    };
    format!(
        "Now: {}. Times are in {}. Window: {} to {}.\nNamespace: {}. Other readable namespaces: {others}.",
        time(clock.now),
        clock.zone.iana_name().unwrap_or("UTC"),
        time(window.start),
        time(window.end),
        scope.home(),
    )
}

fn alert_text(alert: &Alert, context: &Context) -> String {
    let pair = |(name, value): (&String, &String)| {
        context.brief_echo(&format!("{name}: {}", context.redactor.without_memory().field(name, value)), 600)
    };
    let lines: Vec<_> = [context.brief_echo(&alert.name, 253)]
        .into_iter()
        .chain(alert.annotations.iter().chain(&alert.labels).map(pair))
        .collect();
    format!("The alert:\n{}", fenced(&cut::lines(&lines.join("\n"), 3000)))
}

/// Matching runbooks whole, and the others by their description.
fn runbook_texts(investigation: &Investigation, words: &str, gate: &Gate) -> Vec<String> {
    let (spec, context) = (&investigation.spec, &gate.context);
    let matches = |runbook: &&Runbook| {
        let wanted = &runbook.spec.r#match;
        let is_alert =
            |name: &String| spec.alert.as_ref().is_some_and(|alert| alert.name.eq_ignore_ascii_case(name.trim()));
        let is_subject = |name: &str| match &spec.target {
            Some(target) => target.name.trim().eq_ignore_ascii_case(name),
            None => mentions(words, name),
        };
        wanted.alerts.iter().any(is_alert) || wanted.workload_names().any(is_subject)
    };
    let (mut matched, mut others): (Vec<_>, Vec<_>) = context
        .runbooks
        .iter()
        .map(Arc::as_ref)
        .filter(|runbook| !runbook.spec.instructions.trim().is_empty())
        .partition(matches);
    others.splice(..0, matched.split_off(matched.len().min(MAX_MATCHED_RUNBOOKS)));
    let whole = |runbook: &Runbook| {
        gate.recorder.note_runbook(format!("{}/{}", runbook.namespace().unwrap_or_default(), runbook.name_any()));
        format!(
            "The team's runbook {} (advice, not evidence):\n{}",
            runbook.name_any(),
            context.redactor.echo(runbook.spec.instructions.trim())
        )
    };
    let line = |runbook: &&Runbook| {
        format!("\n- {}: {}", runbook.name_any(), context.brief_echo(&runbook.spec.description, 300))
    };
    let list = others.iter().take(MAX_LISTED_RUNBOOKS).map(line).collect::<String>();
    matched
        .into_iter()
        .map(whole)
        .chain((!list.is_empty()).then(|| format!("Runbooks, for get_runbook:{list}")))
        .collect()
}

static TROUBLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i)slow|fail|down|error|broken|wrong|crash|stuck|time.?out|why|慢|失败|错|挂|异常|故障|超时|为什么")
        .expect("a fixed pattern")
});

/// A digit points to an address, a node or a status code.
fn may_be_greeting(words: &str) -> bool {
    let length = words.split_whitespace().count() + words.chars().filter(|letter| letter.len_utf8() > 2).count() / 2;
    length <= MAX_GREETING_WORDS && !TROUBLE.is_match(words) && !words.contains(|letter: char| letter.is_ascii_digit())
}

pub async fn task(investigation: &Investigation, plan: &TurnSettings, gate: &Gate) -> Task {
    let (spec, context) = (&investigation.spec, &gate.context);
    let question = given(&spec.question);
    let default = if spec.alert.is_some() {
        "Why is the alert below firing?"
    } else if context.rollout.is_some() {
        "Is the target healthy after its rollout, and did anything get worse for it or its callers?"
    } else {
        "Is anything wrong with the target, and why?"
    };
    let mut request =
        format!("{}\nQuestion: {}", surroundings(context), context.redactor.echo(question.unwrap_or(default)));
    let mut background: Vec<_> = spec.alert.iter().map(|alert| alert_text(alert, context)).collect();
    let mut names_an_object = spec.target.is_some() || spec.alert.is_some();
    let home = context.cluster.scope().home();
    if let Some(target) = &spec.target {
        let place = target.namespace.as_ref().map(|name| format!(" in namespace {name}")).unwrap_or_default();
        request +=
            &format!("\nTarget: {}", context.brief_echo(&format!("{} {}{place}", target.kind, target.name), 400));
    } else {
        let workloads = context.inventory(home).await;
        names_an_object |=
            workloads.is_ok_and(|all| all.workloads.iter().any(|workload| mentions(&plan.words, &workload.id.name)));
    }
    request += &datastores_line(&context.settings, context.cluster.scope(), &context.redactor);
    if context.cluster.scope().access().can_act() {
        request += &format!("\n{ACTING_GUIDANCE}");
    }
    background.extend(
        gate.toolset_gaps.iter().map(|gap| format!("Not available:\n{}", fenced(&context.brief_echo(gap, 400)))),
    );
    background.extend(runbook_texts(investigation, &plan.words, gate));
    let language = match given(&spec.language) {
        _ if plan.is_chinese => "Answer in Chinese (请用中文回答).".to_owned(),
        Some(language) => format!("Answer in this language: {}.", context.brief_echo(language, 64)),
        None => "Answer in the language of the question.".to_owned(),
    };
    Task {
        request,
        background,
        follow_up: plan.follow_up.as_ref().map(|text| context.redactor.echo(text)),
        language,
        may_be_greeting: !names_an_object && may_be_greeting(&plan.words),
        names_an_object,
        // Nobody is there to answer a check's questions either.
        is_from_alert: spec.alert.is_some() || (spec.check.is_some() && plan.follow_up.is_none()),
        broken: None,
    }
}
