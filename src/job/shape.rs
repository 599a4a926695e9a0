//! The shapes that a job is made of. Each one reads itself from the tree and describes itself to editors.

use schemars::{Schema, json_schema};

use super::At;
use super::yaml::{Node, Value};
use crate::error::{Error, Mistakes, Place, Result};

pub trait Shape: Sized {
    /// Notes every mistake in `node`, the value of `key`, and gives as much as could be read.
    fn read(key: &At<String>, node: &Node, mistakes: &mut Mistakes) -> Option<Self>;

    fn schema() -> Schema;
}

/// A shape that is written as one scalar.
pub trait Word: Sized {
    fn parse(text: &str) -> Result<Self>;

    /// An editor takes a name such as `2024` for a number.
    fn schema() -> Schema {
        json_schema!({ "type": ["string", "number", "boolean"] })
    }
}

impl<T: Word> Shape for T {
    fn read(key: &At<String>, node: &Node, mistakes: &mut Mistakes) -> Option<Self> {
        mistakes.keep(match &node.value {
            // An unquoted `|` starts an empty block of text, whose place is on the next line.
            Value::Text(text) if text.is_empty() => T::parse(text).map_err(|error| error.at(&key.place)),
            Value::Text(text) => T::parse(text).map_err(|error| error.at(&node.place)),
            _ => Err(wrong_shape(key, node, "one value", "if the brackets are part of the text, put it in quotes")),
        })
    }

    fn schema() -> Schema {
        <T as Word>::schema()
    }
}

impl<T: Shape> Shape for At<T> {
    fn read(key: &At<String>, node: &Node, mistakes: &mut Mistakes) -> Option<Self> {
        Some(node.with(T::read(key, node, mistakes)?))
    }

    fn schema() -> Schema {
        T::schema()
    }
}

/// A list, or its only item.
impl<T: Shape> Shape for Vec<T> {
    fn read(key: &At<String>, node: &Node, mistakes: &mut Mistakes) -> Option<Self> {
        let items = match &node.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(node),
        };
        let read: Vec<T> = items.iter().filter_map(|item| T::read(key, item, mistakes)).collect();
        (items.is_empty() || !read.is_empty()).then_some(read)
    }

    fn schema() -> Schema {
        json_schema!({ "anyOf": [{ "type": "array", "items": T::schema() }, T::schema()] })
    }
}

/// Values under names that the user chose. A name stays known even if its value is wrong.
pub struct Named<T>(pub Vec<(At<String>, Option<T>)>);

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Named<T> {
    /// The entries that could be read.
    pub fn sound(self) -> impl Iterator<Item = (At<String>, T)> {
        self.0.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }
}

impl<T: Shape> Shape for Named<T> {
    fn read(key: &At<String>, node: &Node, mistakes: &mut Mistakes) -> Option<Self> {
        let entries = match &node.value {
            Value::Map(entries) => &entries[..],
            Value::Empty => &[],
            _ => return mistakes.keep(Err(wrong_shape(key, node, "names with values", "write each as `name: value`"))),
        };
        let read = |(name, value): &(At<String>, Node)| {
            mistakes.keep(String::parse(name).map_err(|error| error.at(&name.place)));
            (name.clone(), T::read(name, value, mistakes))
        };
        Some(Self(entries.iter().map(read).collect()))
    }

    fn schema() -> Schema {
        json_schema!({ "type": "object", "additionalProperties": T::schema() })
    }
}

/// A value with a short form, and a long one that has keys.
pub enum Form<S, L> {
    Short(S),
    Long(L),
}

impl<S: Shape, L: Shape> Shape for Form<S, L> {
    fn read(key: &At<String>, node: &Node, mistakes: &mut Mistakes) -> Option<Self> {
        match node.value {
            Value::Map(_) => L::read(key, node, mistakes).map(Form::Long),
            _ => S::read(key, node, mistakes).map(Form::Short),
        }
    }

    fn schema() -> Schema {
        json_schema!({ "anyOf": [S::schema(), L::schema()] })
    }
}

fn wrong_shape(key: &At<String>, node: &Node, wanted: &str, cure: &str) -> Error {
    let name = &key.value;
    let found = match node.value {
        Value::Empty => {
            let cure = "give it one, or remove it; text such as `#` or `null` needs quotes";
            return Error::job(format!("`{name}` has no value")).at(&key.place).help(cure);
        }
        Value::Text(_) => "one value",
        Value::List(_) => "a list",
        Value::Map(_) => "keys",
    };
    Error::job(format!("`{name}` takes {wanted}, not {found}")).at(&key.place).help(cure)
}

/// One key of a section. A key with a wrong value is still written, so one mistake does not lead to others.
pub struct Key<T> {
    pub name: &'static str,
    pub written: Option<Place>,
    pub value: Option<T>,
}

impl<T> Key<T> {
    pub fn absent(name: &'static str) -> Self {
        Self { name, written: None, value: None }
    }

    pub fn is_written(&self) -> bool {
        self.written.is_some()
    }

    /// If the key is written although `wrong` holds, notes a mistake whose cause is its name and then `why`.
    pub fn refuse_if(&self, wrong: bool, why: &str, cure: &str, mistakes: &mut Mistakes) {
        if wrong && let Some(place) = &self.written {
            mistakes.add(Error::job(format!("`{}` {why}", self.name)).at(place).help(cure));
        }
    }

    pub fn needs<U>(&self, other: &Key<U>, mistakes: &mut Mistakes) {
        let (why, cure) =
            (format!("needs `{}`", other.name), format!("add `{}`, or remove `{}`", other.name, self.name));
        self.refuse_if(!other.is_written(), &why, &cure, mistakes);
    }

    pub fn excludes<U>(&self, other: &Key<U>, mistakes: &mut Mistakes) {
        let why = format!("cannot be used with `{}`", other.name);
        self.refuse_if(self.value.is_some() && other.value.is_some(), &why, "keep one of them", mistakes);
    }
}

/// Keys with fixed names.
pub struct Section {
    /// What a message calls it.
    pub noun: &'static str,
    /// Each name with its description.
    pub keys: &'static [(&'static str, &'static str)],
    pub required: &'static [&'static str],
}

/// A key of a [`Section`] as the job gives it. A misspelt one has no value.
pub type Entry<'a> = (&'static str, &'a At<String>, Option<&'a Node>);

impl Section {
    /// Finds the keys in `node`, and notes those that are unknown or missing.
    pub fn entries<'a>(&self, key: &At<String>, node: &'a Node, mistakes: &mut Mistakes) -> Option<Vec<Entry<'a>>> {
        let names = || self.keys.iter().map(|(name, _)| *name);
        let Value::Map(written) = &node.value else {
            let cure = format!("{} has the keys `{}`", self.noun, names().collect::<Vec<_>>().join("`, `"));
            return mistakes.keep(Err(wrong_shape(key, node, "keys", &cure)));
        };
        let mut entries = Vec::new();
        for (key, value) in written {
            let spelled = key.as_str();
            if let Some(name) = names().find(|name| *name == spelled) {
                entries.push((name, key, Some(value)));
            } else {
                let error = Error::job(format!("`{spelled}` is not a key of {}", self.noun));
                mistakes.add(error.at(&key.place).suggest(spelled, names()));
                let meant = |name: &&str| strsim::osa_distance(name, &spelled.to_lowercase()) <= 1;
                entries.extend(names().find(meant).map(|name| (name, key, None)));
            }
        }
        for (name, about) in self.keys.iter().filter(|(name, _)| self.required.contains(name)) {
            if !entries.iter().any(|(found, ..)| found == name) {
                let error = Error::job(format!("{} needs `{name}`", self.noun));
                mistakes.add(error.at(&key.place).help(format!("add `{name}`:{about}")));
            }
        }
        Some(entries)
    }

    pub fn schema(&self, shapes: Vec<Schema>) -> Schema {
        let describe = |((name, about), mut shape): (&(&str, &str), Schema)| {
            shape.insert("description".to_owned(), about.trim().into());
            (name.to_string(), shape.to_value())
        };
        let properties: serde_json::Map<_, _> = self.keys.iter().zip(shapes).map(describe).collect();
        json_schema!({
            "type": "object", "properties": properties, "required": self.required, "additionalProperties": false
        })
    }
}

/// Declares sections: for each a struct of [`Key`]s that is a [`Shape`]. Doc comments become descriptions.
macro_rules! sections {
    ($($section:ident($noun:literal $(, $required:literal)*) {
        $(#[doc = $about:literal] $field:ident $(as $name:literal)?: $shape:ty,)*
    })*) => {$(
        pub struct $section {
            $(#[doc = $about] pub $field: Key<$shape>,)*
        }

        impl $section {
            const SECTION: Section = Section {
                noun: $noun,
                keys: &[$(([$($name,)? stringify!($field)][0], $about)),*],
                required: &[$($required),*],
            };
        }

        impl Default for $section {
            fn default() -> Self {
                Self { $($field: Key::absent([$($name,)? stringify!($field)][0])),* }
            }
        }

        impl Shape for $section {
            fn read(key: &At<String>, node: &Node, mistakes: &mut Mistakes) -> Option<Self> {
                let mut keys = Self::default();
                for (name, key, node) in Self::SECTION.entries(key, node, mistakes)? {
                    $(if name == keys.$field.name && keys.$field.value.is_none() {
                        keys.$field.written = Some(key.place.clone());
                        keys.$field.value = node.and_then(|node| Shape::read(key, node, mistakes));
                    })*
                }
                Some(keys)
            }

            fn schema() -> Schema {
                Self::SECTION.schema(vec![$(<$shape as Shape>::schema()),*])
            }
        }
    )*};
}

pub(super) use sections;
