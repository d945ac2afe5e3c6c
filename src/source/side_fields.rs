//! The tensors and the fields of text or bytes that a source takes from named data beside each image.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::datum::{Datum, Selector};
use super::parse::tensor::MAX_WIDTH;
use super::{ReadFor, SourceSample};
use crate::base::error::{FailureCause, Result, error};
use crate::data::field::NumberField;
use crate::data::schema::{FieldValues, Schema};

/// `source.tensors` and `source.fields`, where each names a member, a feature, a column, a header or a sidecar file.
#[derive(Clone, Default)]
pub struct SideFields {
    pub tensors: Vec<(NumberField, Selector)>,
    pub bytes: Vec<Arc<str>>,
}

impl SideFields {
    pub fn schema(&self) -> Schema {
        let mut schema = Schema::with_tensors(self.tensors.iter().map(|(tensor, _)| tensor.clone()));
        schema.bytes.clone_from(&self.bytes);
        schema
    }

    /// The names of all the data that is taken. A name may come twice.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.iter().map(|(_, from)| from.name.as_str()).chain(self.bytes.iter().map(|name| &**name))
    }

    /// Appends the tensors to `values`. `find` gives what the sample has under a name.
    pub fn add_tensors(
        &self,
        values: &mut FieldValues,
        find: impl Fn(&str) -> Result<Option<Datum>>,
    ) -> Result<()> {
        for (tensor, from) in &self.tensors {
            values.push(tensor, &from.words(tensor, find(&from.name)?)?);
        }
        Ok(())
    }

    /// As [`Self::add_tensors`], and also adds the fields of text or bytes that the sample has.
    pub fn add_all(
        &self,
        values: &mut FieldValues,
        find: impl Fn(&str) -> Result<Option<Datum>>,
    ) -> Result<()> {
        for name in &self.bytes {
            values.bytes.extend(find(name)?.map(|datum| (name.clone(), datum.into_bytes())));
        }
        self.add_tensors(values, find)
    }
}

/// The names that the cells of a multi-hot tensor have.
#[derive(Default)]
pub struct FoundClasses(BTreeSet<String>);

impl FoundClasses {
    pub fn add(&mut self, name: &str) {
        if !self.0.contains(name) && self.0.len() as u64 <= MAX_WIDTH {
            self.0.insert(name.into());
        }
    }

    /// The tensor with these classes. Numbers stand for themselves, and names count in the order of their bytes.
    pub fn complete(self, tensor: &NumberField, separator: &str) -> Result<NumberField> {
        let numbers: Option<Vec<u64>> = self.0.iter().map(|name| name.parse().ok()).collect();
        let count = numbers.as_ref().and_then(|all| all.iter().max()).map(|last| last.saturating_add(1));
        if !(1..=MAX_WIDTH).contains(&count.unwrap_or(self.0.len() as u64)) {
            return Err(error!(
                Source,
                "the cells of the tensor `{}` name no class, or more than {MAX_WIDTH}", tensor.name
            )
            .with_help("check its `from` and `multi_hot`, or list its `classes`"));
        }
        let classes = count.map_or_else(
            || self.0.into_iter().collect(),
            |count| (0..count).map(|class| class.to_string()).collect(),
        );
        Ok(tensor.clone().with_classes(separator, classes))
    }
}

impl SourceSample<'_> {
    /// Has `add` complete the fields. Its error fails a sample that has not failed yet, and spares a dead letter.
    pub fn with_fields(mut self, purpose: ReadFor, add: impl FnOnce(&mut FieldValues) -> Result<()>) -> Self {
        if let (Err(failure), ReadFor::Batch(_), Ok(_)) =
            (add(&mut self.fields), purpose, &self.images[0].media)
        {
            self.images[0].media = Err(failure.caused_by(FailureCause::Label));
        }
        self
    }
}
