//! The keys of integrity checks and derived sources, declared once for the loader and for the JSON Schema.

use jiff::SignedDuration;
use schemars::Schema;

use super::keys::TableKeys;
use super::shape::{Form, Key, Named, Section, Shape, sections};
use super::words::Sql;
use super::yaml::Node;
use super::{At, Names, OnDelete};
use crate::error::Mistakes;

sections! {
    UniqueKeys("`unique`", "source", "key") {
        /// The source to check.
        source: At<String>,
        /// The fields that no two rows may share.
        key: Names,
    }

    RowsKeys("`rows`", "source", "key", "assert") {
        /// The source to check.
        source: At<String>,
        /// The fields that name a row in the diff.
        key: Names,
        /// SQL over fields that must be true for every row. Null is a violation.
        assert: At<Sql>,
    }

    ReferencesKeys("`references`", "child", "key", "parent", "parent_key") {
        /// The source that refers.
        child: At<String>,
        /// The child's fields that hold the reference.
        key: Names,
        /// The source that is referred to. It may be the child itself.
        parent: At<String>,
        /// The parent's fields that are referred to.
        parent_key: Names,
        /// SQL over the parent's fields that is true for a row that is marked as deleted.
        parent_deleted: At<Sql>,
        /// SQL over the child's fields that is true for a row that is marked as deleted, and so needs no parent.
        child_deleted: At<Sql>,
        /// What deleting a parent does to its children, for `tieout impact`. By default `restrict`.
        on_delete: OnDelete,
        /// A null reference is a violation.
        required: bool,
        /// A violation this young at the period's end may still be in flight.
        grace: GraceKeys,
    }

    GraceKeys("`grace`", "field", "span") {
        /// The time field that says how young a row is.
        field: At<String>,
        /// Such as `15m`.
        span: At<SignedDuration>,
    }

    StatesKeys("`states`", "key", "fields", "allowed") {
        /// The fields that every source names the same thing by.
        key: Names,
        /// For each column of `allowed`, a field as `source.field`.
        fields: Named<At<String>>,
        /// A table of the allowed combinations. A blank stands for no row, and `*` for any row.
        allowed: Form<At<String>, TableKeys>,
        /// A violation this young at the period's end may still be in flight.
        grace: GraceKeys,
    }

    TransitionsKeys("`transitions`", "source", "key", "order_by", "field", "allowed") {
        /// The source with the history.
        source: At<String>,
        /// The fields that name the thing whose state changes.
        key: Names,
        /// The fields that order its rows.
        order_by: Names,
        /// The field that holds the state.
        field: At<String>,
        /// A table of the allowed steps, with `from` and `to`. A blank `from` marks a first state.
        allowed: Form<At<String>, TableKeys>,
    }

    SequenceKeys("`sequence`", "source", "key") {
        /// The source with the events.
        source: At<String>,
        /// The fields that name the resource whose events form a line.
        key: Names,
        /// The field that numbers a resource's events without gaps.
        number: At<String>,
        /// The number that every resource starts with. By default any.
        first: u64,
        /// The field that identifies an event.
        id: At<String>,
        /// The field that holds the id of the event before.
        previous: At<String>,
    }

    BalancedKeys("`balanced`", "source", "key", "field") {
        /// The source with the entries.
        source: At<String>,
        /// The fields that bring the entries of one event together.
        key: Names,
        /// The amount that must sum to zero, per currency.
        field: At<String>,
    }

    AppendOnlyKeys("`append_only`", "before", "after", "key") {
        /// The earlier state of the log.
        before: At<String>,
        /// The later state.
        after: At<String>,
        /// The fields that identify an event.
        key: Names,
        /// Fields that may change.
        ignore: Names,
    }

    SqlKeys("`sql`", "key") {
        /// A query over the job's sources. Each row that it gives is a violation.
        query: At<Sql>,
        /// A file beside the job that holds the query, in place of `query`.
        file: At<String>,
        /// The columns of the result that name a violation.
        key: Names,
    }

    ReplayKeys("`replay`", "events", "id", "key", "order_by") {
        /// The source with the events.
        events: At<String>,
        /// The field that identifies an event. A redelivered one counts once.
        id: At<String>,
        /// The fields that name the resource that an event changes.
        key: Names,
        /// The fields that order a resource's events. Ties go by `id`.
        order_by: Names,
        /// The source with each resource's state before the events.
        start: At<String>,
        /// The field of `start` that holds the last event already in it.
        after: At<String>,
        /// The fields that add up.
        sum: Names,
        /// The fields that take the latest value that is not null.
        last: Names,
        /// The field that holds the id of an event that this one undoes. Neither of them counts.
        reverses: At<String>,
        /// The field that says who caused an event. By default `agent`, if there is one.
        agent: At<String>,
        /// The time field by which events after the period are left out. By default the first time in `order_by`.
        until: At<String>,
    }
}
