//! The connection to the API server, and finding the Investigation that was meant.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::tz::TimeZone;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, Config, ResourceExt,
    api::ListParams,
    config::{ExecInteractiveMode, KubeConfigOptions, Kubeconfig},
    core::DeserializeGuard,
};

use super::{
    arguments::{Place, quoted},
    output::remark,
};
use crate::{
    api::{Investigation, canonical_kind},
    cli::report::Case,
    http,
    sources::client_for,
    text::names,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Session {
    pub client: Client,
    pub place: Place,
    pub namespace: String,
    server: String,
    zone: TimeZone,
}

/// Writes commands that can be pasted to reach one Investigation again.
pub struct Hints {
    pub name: String,
    pub flags: String,
}

impl Hints {
    pub fn command(&self, verb: &str, rest: &str) -> String {
        format!("kubectl inquest {verb} {}{} {rest}", self.name, self.flags).trim_end().to_owned()
    }
}

impl Session {
    pub async fn connect(place: &Place) -> anyhow::Result<Self> {
        Self::new(place, load(place).await?)
    }

    /// The engine repeats its own reads. The client would also repeat those of a store that is down, for minutes.
    pub async fn connect_for_engine(place: &Place) -> anyhow::Result<Self> {
        let mut config = load(place).await?;
        config.default_retry = false;
        Self::new(place, config)
    }

    fn new(place: &Place, mut config: Config) -> anyhow::Result<Self> {
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        if place.user.is_some() {
            config.auth_info.impersonate = place.user.clone();
            config.auth_info.impersonate_groups = Some(place.groups.clone());
        }
        if let Some(plugin) = &mut config.auth_info.exec
            && place.is_unattended
        {
            plugin.interactive_mode = Some(ExecInteractiveMode::Never);
        }
        let namespace = namespace_of(place, &config)?;
        let server = config.cluster_url.to_string();
        let client = client_for(config).context("cannot use the kubeconfig")?;
        Ok(Self { client, place: place.clone(), namespace, server, zone: TimeZone::system() })
    }

    pub fn case(&self, investigation: &Investigation) -> anyhow::Result<Case> {
        Ok(Case::new(investigation, &self.zone)?)
    }

    pub fn hints(&self, case: &Case) -> Hints {
        Hints { name: case.name.clone(), flags: format!(" -n {}{}", quoted(&case.namespace), self.place.flags()) }
    }

    /// Also the first sign of a cluster that does not answer, so it is not tried again.
    pub async fn require_namespace(&self, name: &str) -> anyhow::Result<()> {
        let namespaces = Api::<Namespace>::all(self.client.clone());
        let found = tokio::time::timeout(ANSWER_TIMEOUT, namespaces.get_opt(name)).await;
        match found.with_context(|| format!("the cluster at {} does not answer", self.server))? {
            Ok(Some(_)) => Ok(()),
            Ok(None) => bail!("the cluster has no namespace {name}"),
            // Not everyone who may read a namespace's objects may read the namespace itself.
            Err(kube::Error::Api(status)) if status.code == 403 && !status.message.contains("impersonate") => Ok(()),
            Err(error) => Err(self.explain(error)),
        }
    }

    /// The namespace that was asked for, or all.
    pub fn searched(&self) -> Api<Investigation> {
        if self.place.all_namespaces {
            Api::all(self.client.clone())
        } else {
            Api::namespaced(self.client.clone(), &self.namespace)
        }
    }

    pub fn whereabouts(&self) -> String {
        if self.place.all_namespaces { "any namespace".to_owned() } else { format!("namespace {}", self.namespace) }
    }

    pub fn home_of(&self, investigation: &Investigation) -> Api<Investigation> {
        Api::namespaced(self.client.clone(), &investigation.namespace().unwrap_or_default())
    }

    /// Oldest first. One that cannot be read is named on stderr and left out.
    pub async fn list(&self, filter: &ListParams) -> anyhow::Result<Vec<Investigation>> {
        let api: Api<DeserializeGuard<Investigation>> = if self.place.all_namespaces {
            Api::all(self.client.clone())
        } else {
            Api::namespaced(self.client.clone(), &self.namespace)
        };
        let mut found = Vec::new();
        for DeserializeGuard(read) in api.list(filter).await.map_err(|error| self.explain(error))? {
            match read {
                Ok(investigation) => found.push(investigation),
                Err(invalid) => remark(&format!(
                    "Left out {}/{}, which cannot be read; is this plugin older than the operator? {}",
                    invalid.metadata.namespace.unwrap_or_default(),
                    invalid.metadata.name.unwrap_or_default(),
                    invalid.error
                )),
            }
        }
        found.sort_by_key(ResourceExt::creation_timestamp);
        Ok(found)
    }

    /// By name; or the newest, of a target if one is given as TYPE/NAME.
    pub async fn find(&self, wanted: Option<&str>) -> anyhow::Result<Investigation> {
        let wanted = wanted.map(|text| text.trim().to_lowercase());
        let place = self.whereabouts();
        match wanted.as_deref().map(|text| text.split_once('/').unwrap_or(("inv", text))) {
            Some((kind, name)) if is_investigation(kind) => self.named(name).await,
            Some((kind, name)) => {
                let kind = canonical_kind(kind);
                let is_about = |investigation: &Investigation| {
                    investigation.spec.target.as_ref().is_some_and(|target| {
                        canonical_kind(&target.kind).eq_ignore_ascii_case(&kind)
                            && target.name.eq_ignore_ascii_case(name)
                    })
                };
                let newest = self.list(&ListParams::default()).await?.into_iter().rfind(is_about);
                newest.with_context(|| format!("no Investigation in {place} has the target {kind}/{name}"))
            }
            None => {
                let found = self.searched().list_metadata(&ListParams::default()).await;
                let newest = found
                    .map_err(|error| self.explain(error))?
                    .into_iter()
                    .max_by_key(|each| each.creation_timestamp());
                let newest = newest.with_context(|| format!("there is no Investigation in {place}"))?;
                let api = Api::namespaced(self.client.clone(), &newest.namespace().unwrap_or_default());
                api.get(&newest.name_any()).await.map_err(|error| self.explain(error))
            }
        }
    }

    async fn named(&self, name: &str) -> anyhow::Result<Investigation> {
        ensure!(is_name(name), "{name:?} is not the name of an Investigation; `kubectl inquest list` shows them");
        let mut found = if self.place.all_namespaces {
            self.list(&ListParams::default().fields(&format!("metadata.name={name}"))).await?
        } else {
            match self.searched().get(name).await {
                Err(kube::Error::Api(status)) if status.code == 404 && !is_missing_kind(&status) => Vec::new(),
                other => vec![other.map_err(|error| self.explain(error))?],
            }
        };
        if found.len() > 1 {
            let namespaces = names::listed(found.iter().filter_map(ResourceExt::namespace), 10);
            bail!("several namespaces have an Investigation {name}; choose one with -n: {namespaces}");
        }
        if let Some(only) = found.pop() {
            return Ok(only);
        }
        let known = self.names().await;
        let advice = match names::near(name, known.iter().map(String::as_str)) {
            near if !near.is_empty() => format!("; near: {}", near.join(", ")),
            _ if self.place.all_namespaces => String::new(),
            _ => "; -A looks in every namespace".to_owned(),
        };
        bail!("there is no Investigation {name} in {}{advice}", self.whereabouts())
    }

    /// For suggestions, so a failure gives none.
    pub async fn names(&self) -> Vec<String> {
        let listed = self.searched().list_metadata(&ListParams::default()).await;
        listed.into_iter().flatten().map(|each| each.name_any()).collect()
    }

    fn not_installed(&self) -> anyhow::Error {
        anyhow!(
            "Inquest's kinds are not installed in the cluster at {}; install its Helm chart, or use \
             `kubectl inquest ask --local`, which needs nothing in the cluster",
            self.server
        )
    }

    /// The API server checks rights before it looks for the kind, so a refusal may hide that Inquest is missing.
    pub async fn explain_creating(&self, error: kube::Error) -> anyhow::Error {
        if !matches!(&error, kube::Error::Api(status) if status.reason == "Forbidden") {
            return self.explain(error);
        }
        match self.client.list_api_group_resources("inquest.dev/v1alpha1").await {
            Err(kube::Error::Api(status)) if status.code == 404 => self.not_installed(),
            _ => anyhow!("{}. `kubectl inquest ask --local` needs only the right to read", self.explain(error)),
        }
    }

    pub fn explain(&self, error: kube::Error) -> anyhow::Error {
        match error {
            kube::Error::Api(status) if is_missing_kind(&status) => self.not_installed(),
            kube::Error::Api(status) if status.code == 401 => {
                anyhow!("{} refused your credentials; log in again", self.server)
            }
            kube::Error::Api(status) => anyhow!("{}", status.message),
            kube::Error::SerdeError(cause) => {
                anyhow!("cannot read the Investigation; is this plugin older than the operator? {cause}")
            }
            other => {
                let root = std::iter::successors(Some(&other as &dyn std::error::Error), |error| error.source()).last();
                anyhow!("cannot reach the cluster at {}: {}", self.server, http::causes(root.unwrap_or(&other)))
            }
        }
    }
}

fn namespace_of(place: &Place, config: &Config) -> anyhow::Result<String> {
    let namespace = place.asked_namespace().unwrap_or_else(|| config.default_namespace.clone());
    ensure!(is_name(&namespace), "{namespace:?} is not the name of a namespace");
    Ok(namespace)
}

/// `place` with its context and namespace spelled out, so that a later `kubectl config use-context` does not move it.
/// This reads only the kubeconfig, and runs no credential plugin.
pub async fn pinned(place: &Place) -> anyhow::Result<Place> {
    let mut place = place.clone();
    if place.context.is_none() {
        let file = place.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        place.context = file.ok().and_then(|file| file.current_context).filter(|name| !name.is_empty());
    }
    place.namespace = Some(namespace_of(&place, &load(&place).await?)?);
    Ok(place)
}

async fn load(place: &Place) -> anyhow::Result<Config> {
    let options = KubeConfigOptions { context: place.context.clone(), ..KubeConfigOptions::default() };
    let file = match place.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
        Ok(file) => file,
        Err(error) => {
            let in_a_pod = Config::incluster().ok().filter(|_| place.kubeconfig.is_none() && place.context.is_none());
            // The causes below this one can quote the file, and so its keys.
            let cause = error.to_string().lines().next().unwrap_or_default().to_owned();
            return in_a_pod.with_context(|| format!("cannot use the kubeconfig: {cause}"));
        }
    };
    let contexts: Vec<_> = file.contexts.iter().map(|context| context.name.as_str()).collect();
    if let Some(name) = place.context.as_deref().filter(|name| !contexts.contains(name)) {
        bail!("the kubeconfig has no context {name:?}; it has: {}", names::listed(contexts, 20));
    }
    Config::from_custom_kubeconfig(file, &options).await.context("cannot use the kubeconfig")
}

/// A missing object or namespace is named in the details; a missing kind is not.
fn is_missing_kind(status: &kube::core::Status) -> bool {
    status.code == 404 && status.details.as_ref().is_none_or(|details| details.name.is_empty())
}

fn is_investigation(kind: &str) -> bool {
    matches!(kind.split('.').next(), Some("inv" | "investigation" | "investigations"))
}

/// Enough to keep a name within its place in a URL. The API server judges the rest.
fn is_name(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.'))
}
