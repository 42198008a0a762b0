//! One list of the Kubernetes API, read page by page. Each object is decoded as its page arrives.

use std::pin::pin;

use futures::AsyncReadExt;
use kube::{Api, Client, Resource, api::ListParams, core::Request};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{SourceError, bulk::without_deep_managed_fields, request::with_retry};

const PAGE: u32 = 500;
pub const MAX_OBJECTS: usize = 20_000;

/// Which objects are wanted.
#[derive(Clone)]
pub struct ListRequest {
    pub client: Client,
    pub path: String,
    /// A field selector, or nothing.
    pub fields: String,
    /// Names the objects in an error, such as "pods in shop".
    pub what: String,
}

pub struct List<T> {
    pub items: Vec<T>,
    /// The `resourceVersion` of the whole, where the server gave it as a number.
    pub version: Option<u64>,
    pub wire_bytes: usize,
}

/// How a list stands now.
pub struct Head {
    pub version: Option<u64>,
    /// The server does not count what a selector picks.
    pub count: Option<usize>,
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(default)]
    metadata: PageMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMeta {
    resource_version: Option<String>,
    r#continue: Option<String>,
    remaining_item_count: Option<usize>,
}

impl PageMeta {
    fn version(&self) -> Option<u64> {
        self.resource_version.as_ref()?.parse().ok()
    }

    fn next_page(&self) -> Option<&str> {
        self.r#continue.as_deref().filter(|token| !token.is_empty())
    }
}

impl ListRequest {
    pub fn new<K: Resource>(api: Api<K>, what: &str, fields: &str) -> Self {
        Self { path: api.resource_url().into(), client: api.into_client(), fields: fields.into(), what: what.into() }
    }

    async fn page_text(&self, parameters: &ListParams) -> Result<String, SourceError> {
        let ask = || async {
            let request = Request::new(&self.path).list(parameters).map_err(kube::Error::BuildRequest)?;
            // Read into one buffer, since a page can take megabytes, and `request_text` copies it twice.
            let mut text = String::new();
            let mut body = pin!(self.client.request_stream(request).await?);
            body.read_to_string(&mut text).await.map_err(|error| kube::Error::Service(error.into()))?;
            Ok(text)
        };
        with_retry(&self.what, ask).await
    }

    /// The parser's own message may quote a value.
    fn unreadable(&self, error: &serde_json::Error) -> SourceError {
        SourceError::unreachable(format!("the Kubernetes API sent unreadable {}: {:?}", self.what, error.classify()))
    }

    /// Keeps only what `decode` makes of each object's JSON.
    pub async fn read_with<T>(
        &self,
        mut decode: impl FnMut(&str) -> serde_json::Result<T>,
    ) -> Result<List<T>, SourceError> {
        let parameters = ListParams::default().limit(PAGE).fields(&self.fields);
        let (mut items, mut wire_bytes) = (Vec::new(), 0);
        let mut text = self.page_text(&parameters).await?;
        loop {
            wire_bytes += text.len();
            let Page { metadata, items: objects } =
                serde_json::from_str(&text).map_err(|error| self.unreadable(&error))?;
            let objects = objects.unwrap_or_default();
            if metadata.next_page().is_some() && items.len() + objects.len() >= MAX_OBJECTS {
                return Err(SourceError::unreachable(format!("there are more than {MAX_OBJECTS} {}", self.what)));
            }
            // The server writes the next page while this one is decoded.
            let next_text = async {
                let Some(token) = metadata.next_page() else { return Ok(None) };
                self.page_text(&parameters.clone().continue_token(token)).await.map(Some)
            };
            let decoding = async {
                for object in objects {
                    items.push(decode(object.get()).map_err(|error| self.unreadable(&error))?);
                    tokio::task::coop::consume_budget().await;
                }
                Ok(())
            };
            match futures::try_join!(next_text, decoding)? {
                (Some(next_text), ()) => text = next_text,
                (None, ()) => return Ok(List { items, version: metadata.version(), wire_bytes }),
            }
        }
    }

    /// Shows each object's JSON to `visit`, however many there are. Returns the list's version.
    pub async fn visit(&self, page_size: u32, visit: impl Fn(&str)) -> Result<String, SourceError> {
        let mut parameters = ListParams::default().limit(page_size).fields(&self.fields);
        loop {
            let text = self.page_text(&parameters).await?;
            let page: Page<'_> = serde_json::from_str(&text).map_err(|error| self.unreadable(&error))?;
            for object in page.items.into_iter().flatten() {
                visit(object.get());
                tokio::task::coop::consume_budget().await;
            }
            match page.metadata.next_page() {
                Some(token) => parameters = parameters.continue_token(token),
                None => return Ok(page.metadata.resource_version.unwrap_or_default()),
            }
        }
    }

    pub async fn read_whole<K: DeserializeOwned>(&self) -> Result<Vec<K>, SourceError> {
        Ok(self.read_with(decode_whole).await?.items)
    }

    /// Costs one object, however long the list is.
    pub async fn head(&self) -> Result<Head, SourceError> {
        let text = self.page_text(&ListParams::default().limit(1).fields(&self.fields)).await?;
        let Page { metadata, items } = serde_json::from_str(&text).map_err(|error| self.unreadable(&error))?;
        let remaining = if metadata.next_page().is_some() { metadata.remaining_item_count } else { Some(0) };
        let given = items.map_or(0, |items| items.len());
        Ok(Head { version: metadata.version(), count: remaining.map(|remaining| remaining.saturating_add(given)) })
    }
}

pub fn decode_whole<K: DeserializeOwned>(json: &str) -> serde_json::Result<K> {
    serde_json::from_str(&without_deep_managed_fields(json)?)
}
