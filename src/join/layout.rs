//! Where each column lies in a packed row: a header, the key, the exact columns, the near or summed ones, then the rest.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, SchemaRef, TimeUnit, i256};
use smallvec::SmallVec;

use super::cell::{Cell, read_u32, starts_with, take_bytes};
use super::prefetch_after;
use super::sorted::sort_rows;
use super::unpack::unpack;
use crate::error::{Error, Result};
use crate::model::{Decimal, Side, Sides};
use crate::values::digits_of;

/// A row's length with the `APART` bit, then the low half of its key's hash.
pub const HEADER_BYTES: usize = 8;
const APART: u32 = 1 << 31;

/// A row that settles no other.
pub(super) const LONE_HEADER: [u8; HEADER_BYTES] = (APART as u64 | HEADER_BYTES as u64).to_le_bytes();

/// What each input column is for. Columns that are not named here are carried along.
#[derive(Clone, Debug, Default)]
pub struct Roles {
    pub key: Vec<Sides<usize>>,
    /// Columns that are equal in a settled pair.
    pub exact: Vec<Sides<usize>>,
    /// Whole-number columns that are at most so far apart in a settled pair, at their common scale.
    pub near: Vec<(Sides<usize>, u64)>,
    /// A side whose rows of one key count as one, which has their sums in `summed`. There are no `near` columns then.
    pub folded: Sides<bool>,
    /// Whole-number columns whose sums are equal in a settled pair.
    pub summed: Vec<Sides<usize>>,
    /// A row with a value in this column is never settled, and sorts after the others.
    pub apart: Sides<Option<usize>>,
    /// How the rows of one key are sorted before the rule sees them. With none, their order is arbitrary.
    pub order: Sides<Vec<usize>>,
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub index: usize,
    pub is_number: bool,
    /// Values are multiplied by ten to this power, which brings both sides to one scale.
    pub shift: u8,
}

/// How one side's rows are packed.
#[derive(Clone, Debug)]
pub struct Layout {
    pub(super) schema: SchemaRef,
    pub(super) columns: Vec<Column>,
    pub(super) key_end: usize,
    pub(super) exact_end: usize,
    pub(super) apart: Option<usize>,
    pub(super) order: Vec<usize>,
    pub(super) near: Vec<u64>,
    pub(super) is_folded: bool,
    pub(super) summed: usize,
    /// For each input column, its place in `columns`.
    pub(super) places: Vec<usize>,
}

/// The decimal places of a number, or of a time in seconds.
pub fn scale_of(data_type: &DataType) -> u8 {
    match data_type {
        DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => (*scale).max(0) as u8,
        DataType::Timestamp(TimeUnit::Millisecond, _) => 3,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 6,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 9,
        _ => 0,
    }
}

fn is_number(data_type: &DataType) -> Result<bool> {
    use DataType::*;
    match data_type {
        Utf8View | BinaryView => Ok(false),
        Boolean | Date32 | Float32 | Float64 | Timestamp(..) | Decimal128(..) | Decimal256(..) => Ok(true),
        other if other.is_integer() => Ok(true),
        other => Err(Error::internal(format!("the join cannot pack {other}"))),
    }
}

impl Layout {
    pub fn both(schemas: Sides<SchemaRef>, roles: &Roles) -> Result<Sides<Self>> {
        Sides::try_from_fn(|side| Self::new(&schemas, roles, side))
    }

    fn new(schemas: &Sides<SchemaRef>, roles: &Roles, side: Side) -> Result<Self> {
        let schema = schemas[side].clone();
        let mut columns = Vec::new();
        let near = roles.near.iter().map(|(shared, _)| shared);
        for shared in roles.key.iter().chain(&roles.exact).chain(near).chain(&roles.summed) {
            let types = Sides::from_fn(|side| schemas[side].field(shared[side]).data_type());
            if is_number(types.left)? != is_number(types.right)? {
                return Err(Error::internal(format!("the join cannot set {} against {}", types.left, types.right)));
            }
            let shift = scale_of(types[side.other()]).saturating_sub(scale_of(types[side]));
            columns.push(Column { index: shared[side], is_number: is_number(types[side])?, shift });
        }
        let mut places = vec![usize::MAX; schema.fields().len()];
        for (place, column) in columns.iter().enumerate() {
            places[column.index] = place;
        }
        for (index, field) in schema.fields().iter().enumerate() {
            if places[index] == usize::MAX {
                places[index] = columns.len();
                columns.push(Column { index, is_number: is_number(field.data_type())?, shift: 0 });
            }
        }
        Ok(Self {
            schema,
            columns,
            key_end: roles.key.len(),
            exact_end: roles.key.len() + roles.exact.len(),
            apart: roles.apart[side],
            order: roles.order[side].clone(),
            near: roles.near.iter().map(|(_, most)| *most).collect(),
            is_folded: roles.folded[side],
            summed: roles.summed.len(),
            places,
        })
    }

    /// The decimal places of a column's cells, which may be more than its type has.
    pub fn scale(&self, column: usize) -> u8 {
        scale_of(self.schema.field(column).data_type()) + self.columns[self.places[column]].shift
    }

    /// Where the first `count` packed columns of `row` end.
    #[inline]
    fn end_of(&self, count: usize, row: &[u8]) -> usize {
        let mut rest = &row[HEADER_BYTES..];
        for _ in 0..count {
            take_bytes(&mut rest);
        }
        row.len() - rest.len()
    }

    #[inline]
    pub(super) fn key<'a>(&self, row: &'a [u8]) -> &'a [u8] {
        &row[HEADER_BYTES..self.end_of(self.key_end, row)]
    }

    /// Where the exact columns of `row` end.
    #[inline]
    pub(super) fn same_end(&self, row: &[u8]) -> usize {
        self.end_of(self.exact_end, row)
    }

    /// One cell, by its column in the input.
    #[inline]
    pub fn cell<'a>(&self, row: &'a [u8], column: usize) -> Cell<'a> {
        let place = self.places[column];
        Cell::take(self.columns[place].is_number, &mut &row[self.end_of(place, row)..])
    }

    /// Every cell, in the order of the input's columns.
    #[inline]
    pub fn cells<'a>(&self, row: &'a [u8]) -> SmallVec<Cell<'a>, 16> {
        let mut cells = SmallVec::new();
        cells.resize(self.places.len(), Cell::Null);
        let places = cells.as_mut_slice();
        self.for_each_cell(row, |column, cell| places[column] = cell);
        cells
    }

    /// Calls `visit` with each cell and its column in the input.
    #[inline]
    pub fn for_each_cell<'a>(&self, row: &'a [u8], mut visit: impl FnMut(usize, Cell<'a>)) {
        let mut rest = &row[HEADER_BYTES..];
        for column in &self.columns {
            visit(column.index, Cell::take(column.is_number, &mut rest));
        }
    }

    /// The opposite of [`Self::cells`], for a rule that makes rows of its own.
    pub fn row(&self, cells: &[Cell]) -> Vec<u8> {
        let mut row = vec![0; HEADER_BYTES + cells.iter().map(|cell| cell.room()).sum::<usize>()];
        let mut end = HEADER_BYTES;
        for column in &self.columns {
            end += cells[column.index].put(&mut row[end..]);
        }
        row.truncate(end);
        let apart = self.apart.is_some_and(|column| !cells[column].is_null());
        write_header(&mut row, apart, 0);
        row
    }

    /// Whether two rows agree in all but their sums. `same_end` is that of `a`.
    #[inline(always)]
    pub(super) fn settles(&self, a: &[u8], same_end: usize, b: &[u8]) -> bool {
        if is_apart(a) || is_apart(b) || !starts_with(&b[HEADER_BYTES..], &a[HEADER_BYTES..same_end]) {
            return false;
        }
        let (mut a, mut b) = (&a[same_end..], &b[same_end..]);
        for most in &self.near {
            match (Cell::take(true, &mut a), Cell::take(true, &mut b)) {
                (Cell::Whole(a), Cell::Whole(b)) if a.abs_diff(b) <= *most => {}
                (a, b) if a == b => {}
                _ => return false,
            }
        }
        true
    }

    /// Whether two rows are valid, and equal in the key and in the exact and near columns.
    pub fn are_equal(&self, a: &[u8], b: &[u8]) -> bool {
        !is_apart(a)
            && !is_apart(b)
            && starts_with(&b[HEADER_BYTES..], &a[HEADER_BYTES..self.end_of(self.near_end(), a)])
    }

    pub(super) fn near_end(&self) -> usize {
        self.exact_end + self.near.len()
    }

    /// Whether a number at the scale of its column's cells has no more digits than the column's type.
    pub fn holds(&self, column: usize, number: i256) -> bool {
        let whole = digits_of(self.schema.field(column).data_type()).unwrap_or_default().0;
        Decimal::power_of_ten(whole + self.scale(column)).is_none_or(|bound| number.wrapping_abs() < bound)
    }

    /// One cell as an array of its column's type.
    pub fn unpack(&self, column: usize, cell: Cell) -> Result<ArrayRef> {
        unpack([cell].into_iter(), &self.columns[self.places[column]], self.schema.field(column).data_type())
    }

    /// Sorts the rows of one key. The first column of the order mostly settles it.
    pub(super) fn sort(&self, rows: &mut [&[u8]]) {
        let keyed = |number: usize| {
            prefetch_after(rows, number);
            let row = rows[number];
            (u128::from(is_apart(row)) << 127 | self.cell(row, self.order[0]).rough_order() >> 1, row)
        };
        let mut keyed: SmallVec<_, 16> = (0..rows.len()).map(keyed).collect();
        keyed.sort_unstable_by_key(|(order, _)| *order);
        rows.iter_mut().zip(&keyed).for_each(|(place, (_, row))| *place = row);
        let mut start = 0;
        for alike in keyed.chunk_by(|a, b| a.0 == b.0).map(<[_]>::len) {
            if alike > 1 {
                (start..start + alike.min(8)).for_each(|number| prefetch_after(rows, number));
                sort_rows(&mut rows[start..start + alike], |row, key| self.sort_key(row, key));
            }
            start += alike;
        }
    }

    /// Appends bytes that sort the rows of one key as [`Roles::order`] asks.
    pub(super) fn sort_key(&self, row: &[u8], out: &mut Vec<u8>) {
        if !self.order.is_empty() {
            out.push(is_apart(row).into());
            let cells = self.cells(row);
            self.order.iter().for_each(|column| cells[*column].sort_key(out));
        }
    }
}

/// `row` is exactly one row, shorter than [`APART`].
#[inline]
pub(super) fn write_header(row: &mut [u8], apart: bool, hash: u32) {
    let length = row.len() as u32 | if apart { APART } else { 0 };
    row[..HEADER_BYTES].copy_from_slice(&(u64::from(hash) << 32 | u64::from(length)).to_le_bytes());
}

/// Gives a row that was put together from parts its header.
pub(super) fn finish_row(row: &mut [u8], apart: bool, hash: u32) -> Result<()> {
    require_short(row.len()).map(|()| write_header(row, apart, hash))
}

pub(super) fn require_short(row_bytes: usize) -> Result<()> {
    match row_bytes < APART as usize {
        true => Ok(()),
        false => Err(Error::input("a row holds more than 2 GiB").help("leave its largest column out of `columns`")),
    }
}

/// The length of the row that `bytes` start with.
#[inline]
pub(super) fn length_of(bytes: &[u8]) -> usize {
    (read_u32(bytes) & !APART) as usize
}

#[inline]
pub(super) fn first_row(bytes: &[u8]) -> &[u8] {
    &bytes[..length_of(bytes)]
}

#[inline]
pub(super) fn hash_of(row: &[u8]) -> u32 {
    read_u32(&row[4..])
}

/// Whether the row has a value in its [`Roles::apart`] column.
#[inline]
pub fn is_apart(row: &[u8]) -> bool {
    read_u32(row) & APART != 0
}

/// The rows that lie end to end in `chunk`.
pub(super) fn rows_of(mut chunk: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let row;
        (row, chunk) = (!chunk.is_empty()).then(|| chunk.split_at(length_of(chunk)))?;
        Some(row)
    })
}
