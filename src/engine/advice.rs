//! What code adds to the recommendations of any conclusion that names a culprit.

use std::time::Duration;

use crate::{
    api::{Conclusion, Culprit, Verdict},
    collect::{Context, Gaps, deployer_of},
    facts::Picture,
    render::deployer_advice,
    rules::how_to_check_secret,
};

/// The conclusion is ready, so it does not wait long for this.
const PATIENCE: Duration = Duration::from_secs(5);

/// Whether the first look saw that nothing deploys or controls the culprit, which then need not be read again.
fn stands_alone(culprit: &Culprit, picture: &Picture) -> bool {
    let mut states = picture.states().map(|state| state.facts);
    states.any(|state| {
        state.workload.id.culprit() == *culprit && state.deployer.is_none() && state.workload.owners.is_empty()
    })
}

pub async fn add_advice(conclusion: &mut Conclusion, picture: &Picture, is_chinese: bool, context: &Context) {
    let (Some(culprit), Verdict::RootCauseFound) = (&conclusion.culprit, conclusion.verdict) else { return };
    let (mut advice, mut gaps) = (Vec::new(), Gaps::default());
    if culprit.kind == "Secret" {
        // A rule knows whether the time of a write bears on its cause, and gives the command itself.
        if conclusion.cause.is_none() {
            advice.push(how_to_check_secret(culprit));
        }
    } else if !stands_alone(culprit, picture)
        && let Ok(Some((deployed, deployer))) =
            tokio::time::timeout(PATIENCE, deployer_of(culprit, context, &mut gaps)).await
    {
        advice = deployer_advice(&deployed, &deployer);
    }
    conclusion.recommendations.extend(advice.iter().map(|text| context.brief(text.in_language(is_chinese), 800)));
    conclusion.gaps.extend(gaps.0);
}
