//! Every key of a job file, declared once for the loader and for the JSON Schema.

use encoding_rs::Encoding;
use jiff::SignedDuration;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use regex::Regex;
use schemars::{Schema, json_schema};

use super::alert_keys::{FixKeys, LevelKeys};
use super::drill::DrillKeys;
use super::health::HealthKeys;
use super::integrity_keys::*;
use super::shape::{Form, Key, Named, Section, Shape, sections};
use super::words::{
    Amount, Days, Delimiter, FolderName, NullKeys, OptionalStep, OtherColumns, Places, Rate, Sql, Step, Verbatim,
};
use super::yaml::Node;
use super::{At, Case, FieldType, Format, Names, Tolerance, Truncate, Unit};
use crate::error::Mistakes;
use crate::model::{Every, Sides};
use crate::text::{DecimalMark, Header, TimeFormat};

// Each section gives what messages call it, then its required keys.
sections! {
    JobKeys("a job", "name", "sources", "checks") {
        /// The job's name, which is also its folder in the output.
        name: FolderName,
        /// What the job proves.
        description: String,
        /// Who answers for the job.
        owner: String,
        /// The day by which the job should be looked at again.
        review_by: Date,
        /// How often the job runs, and in which zone.
        period: PeriodKeys,
        /// What is expected of the runs themselves: how long they take, and how steady their figures are.
        health: HealthKeys,
        /// Where runs are written; `--out` overrides it. By default `tieout-out` beside the job file.
        output: At<String>,
        /// Defaults for `{var.NAME}` placeholders; `--var NAME=VALUE` overrides them.
        vars: Named<Verbatim>,
        /// Currencies beyond ISO 4217, each with the decimal places of its minor unit.
        currencies: Named<Places>,
        /// Tables of codes, units, zones and rates, with `from`, `to` and optionally `valid_from`, `valid_to`.
        mappings: Named<Form<At<String>, TableKeys>>,
        /// The data to read, by name.
        sources: Named<SourceKeys>,
        /// The checks to run, by name.
        checks: Named<CheckKeys>,
        /// Levels of severity by name, the most severe first, each with its rules and its channels.
        alerts: Named<LevelKeys>,
        /// Actions by name that `tieout fix` plans for breaks.
        fixes: Named<FixKeys>,
    }

    PeriodKeys("a period", "every", "timezone") {
        /// The length of a period: `hour`, `day` or `month`.
        every: Every,
        /// The zone in which periods begin and end, such as `UTC` or `Europe/Berlin`.
        timezone: TimeZone,
    }

    TableKeys("a table", "path") {
        /// The table's file, from the job's folder.
        path: At<String>,
        /// The file's encoding, if it is not UTF-8.
        encoding: &'static Encoding,
        /// The sheet of a workbook.
        sheet: At<String>,
        /// The decimal mark of factors and rates, where the table cannot tell.
        decimal: DecimalMark,
        /// The strftime pattern of its dates, where the table cannot tell.
        format: TimeFormat,
    }

    SourceKeys("a source") {
        /// A file, folder, prefix or glob, local or on object storage; or a list of them.
        path: Vec<At<String>>,
        /// A query over other sources, in place of `path`.
        query: At<Sql>,
        /// The state that a log of events adds up to, in place of `path`.
        replay: ReplayKeys,
        /// `path` names manifests that list the files.
        manifest: bool,
        /// By default from the extension, else Parquet.
        format: Format,
        /// The version of a Delta table to read.
        version: At<String>,
        /// Read a Delta table as it was at this instant, or at `period_end`.
        as_of: At<String>,
        /// Field name to column name, or to a field spec. Without it every column is a field.
        columns: Named<Form<At<String>, FieldKeys>>,
        /// Whether the columns that `columns` does not use are fields too.
        other_columns: OtherColumns,
        /// SQL over the file's columns. Rows for which it is false or null are excluded.
        filter as "where": At<Sql>,
        /// Keep the last row per key, then drop deletions.
        latest: LatestKeys,
        /// A time field. Only rows inside the period belong to the run.
        period_by: At<String>,
        /// Each period restates all rows, so a break that is not found again has cleared. By default true for a Delta table.
        snapshot: bool,
        /// Go on when the source has no files or no rows.
        allow_empty: bool,
        /// A marker such as `_SUCCESS` that must exist.
        ready: At<String>,
        /// Proof that the files arrived whole, and once. A failed control fails the run.
        controls: ControlKeys,
        /// The encoding of text files, if it is not UTF-8.
        encoding: &'static Encoding,
        /// The character between cells, or `tab`. By default the header shows it.
        delimiter: Delimiter,
        /// The line that holds the column names, or `false` for `column_1`, `column_2` and so on.
        header: Header,
        /// The sheet of a workbook.
        sheet: At<String>,
        /// A regular expression for the first line after the data.
        stop_at: Regex,
        /// Lines that start with this are not data.
        comment: String,
        /// A prefix to take off every cell.
        strip: String,
        /// The decimal mark, where the data cannot tell.
        decimal: DecimalMark,
    }

    ControlKeys("`controls`") {
        /// Where the number of rows is stated.
        rows: Vec<At<FigureKeys>>,
        /// For each field, where its total is stated.
        totals: Named<Vec<At<FigureKeys>>>,
        /// Opening balance plus movements equals closing balance.
        balance: Vec<BalanceKeys>,
        /// Each `day`, `business day` or `hour` of the period has a file or, with `by`, a row; or `false`.
        no_gaps: At<Form<OptionalStep, GapKeys>>,
        /// No file is a copy of another, or of the previous period's. By default true, unless the source has `latest`.
        distinct_files: bool,
        /// No file of an earlier period was added, removed or changed after that period's run. By default true.
        restated_inputs: Form<bool, RestatementKeys>,
    }

    RestatementKeys("`restated_inputs`", "lookback") {
        /// How far back files are compared. By default 35 days or 3 periods, whichever is longer.
        lookback: SignedDuration,
    }

    FigureKeys("a stated figure") {
        /// The label that the figure follows on its line.
        beside: String,
        /// The label in the cell above the figure.
        under: String,
        /// A regular expression for the line, whose one group is the figure.
        pattern: Regex,
        /// SQL that is true for the rows of the table that state the figure.
        row: At<Sql>,
        /// A side file that states the figure for all of the period's files together.
        file: At<String>,
        /// The currency whose rows the figure speaks of.
        currency: At<String>,
        /// `minor` or a factor, where the figure is not in the unit of the field's column.
        unit: Unit,
        /// SQL for the rows that the figure speaks of. By default all, whatever the source's `where`.
        filter as "where": At<Sql>,
    }

    BalanceKeys("`balance`", "movement") {
        /// The field that holds each row's signed amount.
        movement: At<String>,
        /// Where the opening balance is stated.
        opening: At<FigureKeys>,
        /// Where the closing balance is stated.
        closing: At<FigureKeys>,
        /// The field that holds the balance after each row, in place of `opening` and `closing`.
        running: At<String>,
        /// The fields that tell accounts apart, each with its own running balance.
        per: Names,
        /// SQL for the rows that are movements. By default all, whatever the source's `where`.
        filter as "where": At<Sql>,
    }

    GapKeys("`no_gaps`", "every") {
        /// `day`, `business day` or `hour`.
        every: Step,
        /// The field that dates a row. Without it, the paths must have files.
        by: At<String>,
        /// A table beside the job whose `date` column lists the days that are not business days.
        holidays: Form<At<String>, TableKeys>,
        /// SQL for the rows that count. By default all, whatever the source's `where`.
        filter as "where": At<Sql>,
    }

    LatestKeys("`latest`", "per", "by") {
        /// The fields that identify a row.
        per: Names,
        /// The fields that order its versions.
        by: Names,
        /// SQL over fields that is true for a deletion.
        deleted: At<Sql>,
    }

    FieldKeys("a field") {
        /// The column to read. By default the one with the field's name.
        from: At<String>,
        /// A SQL expression over the file's columns, in place of `from`.
        sql: At<Sql>,
        /// By default the file's type.
        kind as "type": At<FieldType>,
        /// Makes the field money: a currency code, or a look-up.
        currency: At<Form<String, LookupKeys>>,
        /// `minor`, an exact factor such as `0.01` or `-1`, or a look-up that gives a factor.
        unit: At<Form<Unit, LookupKeys>>,
        /// The zone of a local time: an IANA name, an offset, or a look-up.
        timezone: At<Form<TimeZone, LookupKeys>>,
        /// The mapping table that translates the value.
        map: At<String>,
        /// A strftime pattern, or `epoch_s`, `epoch_ms`, `epoch_us`, `excel`.
        format: At<TimeFormat>,
        /// The decimal mark of this field, over the source's.
        decimal: DecimalMark,
        /// Strip outer spaces.
        trim: bool,
        /// Bring text to one letter case.
        case: Case,
        /// Round to this many decimal places.
        round: At<Places>,
        /// Cut a time to this precision.
        truncate: At<Truncate>,
        /// Turn money into one currency at a table's rates.
        convert: At<ConvertKeys>,
        /// The date field that picks a table's row. By default the period's first day.
        as_of: At<String>,
        /// Compare the value, but never show it in any output.
        mask: bool,
    }

    LookupKeys("a look-up", "from") {
        /// The column that holds the value for each row.
        from: At<String>,
        /// The mapping table that translates it.
        map: At<String>,
    }

    ConvertKeys("`convert`", "to", "rates") {
        /// The currency to convert into.
        to: At<String>,
        /// The mapping table from a currency to its rate.
        rates: At<String>,
    }

    CheckKeys("a check") {
        /// Pair the rows of two sources by key, and compare their fields.
        matching as "match": MatchKeys,
        /// No two rows share a key.
        unique: UniqueKeys,
        /// A condition holds for every row.
        rows: RowsKeys,
        /// Every child row has its parent.
        references: ReferencesKeys,
        /// The states of one key in several sources are an allowed combination.
        states: StatesKeys,
        /// A state takes only allowed steps.
        transitions: TransitionsKeys,
        /// A resource's events have no gap, fork or broken link.
        sequence: SequenceKeys,
        /// The entries of each key sum to zero.
        balanced: BalancedKeys,
        /// No earlier row has been changed or removed.
        append_only: AppendOnlyKeys,
        /// A query finds no rows.
        sql: SqlKeys,
        /// What the check proves.
        description: String,
        /// Who answers for the check. By default the job's owner.
        owner: String,
        /// The day by which the check should be looked at again.
        review_by: Date,
        /// The upper ends of the ageing buckets in days. By default 1, 7, 30, 60 and 90.
        ageing: Vec<Days>,
        /// An open item older than this fails the check. By default the `carry_forward` span, else `30 days`.
        overdue_after: SignedDuration,
        /// Breaks that do not fail the check. All the limits that are given must hold.
        allow: AllowKeys,
        /// How large the faults are that `tieout drill` plants for this check, and which it leaves out.
        drill: DrillKeys,
    }

    MatchKeys("`match`", "left", "right", "key") {
        /// The name of one source.
        left: At<String>,
        /// The name of the other source.
        right: At<String>,
        /// The fields that identify a row on both sides.
        key: Names,
        /// Compare only these fields.
        compare: Names,
        /// Compare all but these fields.
        ignore: Names,
        /// For each field, how far the sides may differ: `0.01`, `1 minor`, `0.5%`, `3s`, `2 days`.
        tolerance: Named<At<Tolerance>>,
        /// Whether a null in the key pairs with a null, or makes its row invalid (the default).
        null_keys: NullKeys,
        /// First sum this side's rows per key.
        group: Sides<bool>,
        /// The fields that `group` sums. By default all money and decimal fields.
        sum: Names,
        /// Further passes over the rows still unpaired.
        then: Vec<PassKeys>,
        /// How far across the period's edge a row may pair, such as `10m`.
        cutoff: At<SignedDuration>,
        /// Rows of later periods clear open items, which are overdue after this span, such as `30 days`.
        carry_forward: At<SignedDuration>,
        /// A version field: each side's newest row is compared.
        version: At<String>,
        /// A table beside the job whose `date` column lists the days that are not business days.
        holidays: Form<At<String>, TableKeys>,
    }

    PassKeys("a pass", "name", "key") {
        /// The name that its pairs are recorded under.
        name: At<FolderName>,
        /// The fields that must be equal.
        key: Names,
        /// For each field, how near a candidate must be, such as `3 days` or `3 business days`.
        within: Named<At<Tolerance>>,
    }

    AllowKeys("`allow`") {
        /// The most breaks.
        breaks: u64,
        /// The largest share of all outcomes that may be breaks, such as `0.01%`.
        rate: Rate,
        /// The largest gross difference per currency.
        amount: At<Amount>,
    }
}

/// The JSON Schema of a job file, for editors.
pub fn json_schema() -> serde_json::Value {
    let mut schema = json_schema!({ "$schema": "http://json-schema.org/draft-07/schema#", "title": "tieout job" });
    schema.ensure_object().append(JobKeys::schema().ensure_object());
    schema.to_value()
}
