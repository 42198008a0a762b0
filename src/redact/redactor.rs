//! Runs the finders over free text, and joins them to a run's memory.

use std::{borrow::Cow, sync::Arc};

use super::{
    controls, finders,
    finds::Finds,
    marks::{self, Marker},
    memory::{Memory, Origin},
};

/// A mark can change how the text around it reads, so passes repeat until one finds nothing.
const MAX_PASSES: usize = 8;

/// Replaces secrets with marks such as `[redacted:1a2b]`. Equal secrets get equal marks.
///
/// A run's redactor remembers the secrets that it finds, so it matters who wrote a text. Words that a model or a
/// person chose must not teach it, or they could hide evidence. Nor may they be compared with what it remembers, or
/// a mark would confirm a guess.
///
/// | Text | Method | Teaches | Remembered secrets |
/// |---|---|---|---|
/// | Read from a source | `text`, `field`, `argv`, `words`, `json` | Yes | Hidden |
/// | Chosen by a model or a person | `echo`, or any method of `without_memory()` | No | Not looked for |
/// | A call's finished output, which holds both | `output` | No | Hidden, unless the call's arguments hold them |
pub struct Redactor {
    custom: Arc<[regex::Regex]>,
    pub(super) marker: Marker,
    memory: Option<Arc<Memory>>,
}

impl Redactor {
    /// Also hides what `patterns` match; of one with a group named `secret`, only that group. It remembers nothing.
    pub fn new(patterns: &[String]) -> Result<Self, regex::Error> {
        let custom = patterns.iter().map(|pattern| regex::Regex::new(pattern)).collect::<Result<_, _>>()?;
        Ok(Self { custom, marker: Marker::random(), memory: None })
    }

    /// The redactor of one run. Its marks cannot be compared with those of any other, and it remembers the secrets
    /// that it finds, to hide them where nothing else gives them away.
    pub fn with_fresh_salt(&self) -> Self {
        Self { custom: self.custom.clone(), marker: Marker::random(), memory: Some(Arc::default()) }
    }

    /// For the next call of a connection that has no end. It has the same marks and the same memory, in which the
    /// oldest secrets make room for new ones.
    pub fn for_next_call(&self) -> Self {
        if let Some(memory) = &self.memory {
            memory.make_room();
        }
        Self { memory: self.memory.clone(), ..self.without_memory() }
    }

    /// The same redactor, with the same marks, that has yet to learn anything.
    pub fn with_fresh_memory(&self) -> Self {
        Self { memory: Some(Arc::default()), ..self.without_memory() }
    }

    /// The same redactor, with the same marks, that neither learns nor recalls. It is cheap to make.
    pub fn without_memory(&self) -> Self {
        Self { custom: self.custom.clone(), marker: self.marker.clone(), memory: None }
    }

    /// Names of objects and hosts, which are not hidden merely because a secret has the same value.
    /// They must come from a source, never from a model or a person.
    pub fn exempt(&self, names: impl IntoIterator<Item = impl AsRef<str>>) {
        if let Some(memory) = &self.memory {
            names.into_iter().for_each(|name| memory.exempt(name.as_ref()));
        }
    }

    /// For words that a person or a model chose. Their marks say nothing, or they would confirm a guess at a secret.
    pub fn echo(&self, text: &str) -> String {
        marks::without_tags(&self.in_passes(text, |text| self.find(text)))
    }

    /// Free text from a source, without secrets and control characters.
    pub fn text(&self, text: &str) -> String {
        self.in_passes(text, |text| {
            let mut finds = self.find(text);
            if let Some(memory) = &self.memory {
                for (spans, origin) in [(&finds.passwords, Origin::Password), (&finds.tokens, Origin::Token)] {
                    spans
                        .iter()
                        .filter_map(|span| text.get(span.clone()))
                        .for_each(|value| memory.learn(value, origin));
                }
                finds.others.extend(memory.find(text, ""));
            }
            finds
        })
    }

    /// Whether a text that has been redacted holds a secret that was learnt since.
    pub fn finds_learnt_secret(&self, text: &str) -> bool {
        self.memory.as_ref().is_some_and(|memory| !memory.find(text, "").is_empty())
    }

    /// The finished output of a call, which may repeat the `arguments` that a model chose, as text or as JSON.
    /// Call it again on an earlier output, to hide there what has been learnt since.
    pub fn output(&self, text: &str, arguments: &str) -> String {
        self.in_passes(text, |text| {
            let mut finds = self.find(text);
            if let Some(memory) = &self.memory {
                finds.others.extend(memory.find(text, arguments));
            }
            finds
        })
    }

    /// Remembers the value of a setting or an argument.
    pub(super) fn learn(&self, value: &str) {
        if let Some(memory) = &self.memory {
            memory.learn(value, Origin::Setting);
        }
    }

    fn in_passes(&self, text: &str, find: impl Fn(&str) -> Finds) -> String {
        let mut text = controls::strip(text);
        for _ in 0..MAX_PASSES {
            let Some(masked) = self.marker.mask(&text, find(&text).into_spans()) else { break };
            text = Cow::Owned(masked);
        }
        text.into_owned()
    }

    fn find(&self, text: &str) -> Finds {
        let mut finds = finders::find(text);
        for pattern in self.custom.iter() {
            for found in pattern.captures_iter(text) {
                match found.name("secret") {
                    Some(secret) => finds.tokens.push(secret.range()),
                    None => finds.others.push(found.get_match().range()),
                }
            }
        }
        finds
    }
}
