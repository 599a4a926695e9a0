//! A field's keys, checked against each other and against the job's tables and currencies.

use std::sync::Arc;

use super::keys::{ConvertKeys, FieldKeys, LookupKeys};
use super::load::Loader;
use super::mapping::Purpose;
use super::shape::Form;
use super::{At, Convert, FieldSpec, FieldType, Given, Input, Lookup, Mapping, Unit};
use crate::error::{Error, Mistakes, Result};
use crate::model::{Currencies, Currency};

impl Loader {
    pub(super) fn field(&mut self, name: At<String>, keys: FieldKeys) -> FieldSpec {
        refuse_contradictions(&keys, &mut self.mistakes);
        let mut field = Field { has_date: self.has_period || keys.as_of.is_written(), loader: self };
        let currency = keys.currency.value.and_then(|form| field.currency(form));
        let unit = keys.unit.value.and_then(|form| {
            form.try_map(|form| match form {
                Form::Short(unit) => Some(unit),
                Form::Long(keys) => field.lookup(keys, Purpose::Factors).map(Unit::Factor),
            })
        });
        let timezone = keys.timezone.value.and_then(|form| {
            form.try_map(|form| match form {
                Form::Short(zone) => Some(Given::Fixed(zone)),
                Form::Long(keys) => field.lookup(keys, Purpose::Zones),
            })
        });
        let map = keys.map.value.and_then(|name| Some(name.with(field.mapping(&name, Purpose::Codes)?)));
        let convert = keys.convert.value.and_then(|keys| keys.try_map(|keys| field.convert(keys)));

        if let (Some(At { value: Unit::Minor, place }), Some(Given::Fixed(currency))) = (&unit, currency.as_deref())
            && self.currencies.places(*currency).is_none()
        {
            let error = Error::job(format!("{} has no minor unit", self.currencies.code(*currency)));
            self.mistakes.add(error.at(place).help("give a factor, or declare its places under `currencies`"));
        }
        let input = match keys.sql.value {
            Some(sql) => sql.map(|sql| Input::Sql(sql.0)),
            None => keys.from.value.unwrap_or_else(|| name.clone()).map(Input::Column),
        };
        FieldSpec {
            name,
            input,
            kind: keys.kind.value,
            currency,
            unit,
            timezone,
            map,
            format: keys.format.value,
            decimal: keys.decimal.value,
            trim: keys.trim.value.unwrap_or(false),
            case: keys.case.value,
            round: keys.round.value.map(|places| places.map(|places| places.0)),
            truncate: keys.truncate.value,
            convert,
            as_of: keys.as_of.value,
            mask: keys.mask.value.unwrap_or(false),
        }
    }
}

fn refuse_contradictions(keys: &FieldKeys, mistakes: &mut Mistakes) {
    use FieldType::{Date, Decimal, Float, Integer, Timestamp};
    keys.sql.excludes(&keys.from, mistakes);
    keys.convert.needs(&keys.currency, mistakes);
    if let Some(Form::Short(Unit::Minor)) = keys.unit.value.as_deref() {
        let (why, cure) = ("is `minor`, which needs `currency`", "add `currency`, or give a factor such as `0.01`");
        keys.unit.refuse_if(!keys.currency.is_written(), why, cure, mistakes);
    }
    let uses_table = keys.map.is_written()
        || keys.convert.is_written()
        || is_lookup(&keys.currency.value)
        || is_lookup(&keys.unit.value)
        || is_lookup(&keys.timezone.value);
    keys.as_of.refuse_if(!uses_table, "picks a table's row, but the field uses no table", "remove it", mistakes);

    // Each of these keys allows only some types, and all that are written must have one in common.
    let (numbers, times) = (&[Integer, Decimal, Float][..], &[Timestamp, Date][..]);
    let kind = keys.kind.value.as_deref().map_or(&[][..], std::slice::from_ref);
    let demands = [
        (keys.kind.name, &keys.kind.written, kind),
        (keys.currency.name, &keys.currency.written, numbers),
        (keys.unit.name, &keys.unit.written, numbers),
        (keys.round.name, &keys.round.written, numbers),
        (keys.decimal.name, &keys.decimal.written, numbers),
        (keys.timezone.name, &keys.timezone.written, times),
        (keys.format.name, &keys.format.written, times),
        (keys.truncate.name, &keys.truncate.written, times),
    ];
    let mut written = demands.iter().filter(|(_, written, types)| written.is_some() && !types.is_empty());
    let Some((first, _, allowed)) = written.next() else { return };
    for (name, place, types) in written {
        if let Some(place) = place.as_ref().filter(|_| !types.iter().any(|kind| allowed.contains(kind))) {
            let purpose = if *types == times { "times" } else { "numbers" };
            let error = Error::job(format!("`{name}` is for {purpose}, which does not fit this field's `{first}`"));
            mistakes.add(error.at(place).help("keep one of them"));
        }
    }
}

fn is_lookup<T>(form: &Option<At<Form<T, LookupKeys>>>) -> bool {
    matches!(form.as_deref(), Some(Form::Long(keys)) if keys.map.is_written())
}

pub(super) fn find_currency(currencies: &Currencies, code: &str) -> Result<Currency> {
    currencies.find(code).ok_or_else(|| {
        let cure =
            format!("use an ISO 4217 code, or declare it with its decimal places: `currencies: {{ {code}: 2 }}`");
        Error::job(format!("`{code}` is not a known currency")).help(cure)
    })
}

/// Resolves the names in one field.
struct Field<'a> {
    loader: &'a mut Loader,
    /// Whether something picks among the rows of a dated table.
    has_date: bool,
}

impl Field<'_> {
    fn currency(&mut self, form: At<Form<String, LookupKeys>>) -> Option<At<Given<Currency>>> {
        let place = form.place.clone();
        form.try_map(|form| match form {
            Form::Short(value) => self.code(&At { value, place }).map(Given::Fixed),
            Form::Long(keys) => self.lookup(keys, Purpose::Currencies),
        })
    }

    fn code(&mut self, code: &At<String>) -> Option<Currency> {
        let currencies = self.loader.currencies.clone();
        self.loader.parse(code, |code| find_currency(&currencies, code))
    }

    fn convert(&mut self, keys: ConvertKeys) -> Option<Convert> {
        let to = keys.to.value.and_then(|code| self.code(&code));
        let rates = keys.rates.value.and_then(|name| self.mapping(&name, Purpose::Rates));
        Some(Convert { to: to?, rates: rates? })
    }

    fn lookup<T>(&mut self, keys: LookupKeys, purpose: Purpose) -> Option<Given<T>> {
        let map = keys.map.value.and_then(|name| self.mapping(&name, purpose));
        Some(Given::Lookup(Lookup { column: keys.from.value?, map }))
    }

    fn mapping(&mut self, name: &At<String>, purpose: Purpose) -> Option<Arc<Mapping>> {
        let mapping = self.loader.mapping(name, purpose)?;
        if mapping.is_dated() && !self.has_date {
            let error = Error::job(format!("`{}` has dated rows, but no date picks among them", mapping.name));
            let cure = "name a date field in this field's `as_of`, or give the job a `period`";
            self.loader.mistakes.add(error.at(&name.place).help(cure));
        }
        Some(mapping)
    }
}
