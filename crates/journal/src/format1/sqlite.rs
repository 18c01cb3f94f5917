//! Reads whole tables from a SQLite file, as <https://www.sqlite.org/fileformat2.html> describes it.
//!
//! Format 1 needs no more than that, and the library would be a sixteenth of our build. Any `None` means damage.

/// A column's value. Format 1 stored no floats.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Field {
    Null,
    Integer(i64),
    /// A string or a blob.
    Bytes(Vec<u8>),
}

impl Field {
    pub fn bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    pub fn text(&self) -> Option<String> {
        String::from_utf8(self.bytes()?.to_vec()).ok()
    }

    pub fn number<T: TryFrom<i64>>(&self) -> Option<T> {
        if let Self::Integer(number) = self { T::try_from(*number).ok() } else { None }
    }
}

const MAGIC: &[u8] = b"SQLite format 3\0";
const JOURNAL_MAGIC: [u8; 8] = [0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7];
const FILE_HEADER_BYTES: usize = 100;
const INTERIOR_PAGE: u8 = 5;
const LEAF_PAGE: u8 = 13;

pub(super) struct Database {
    bytes: Vec<u8>,
    page_size: usize,
}

fn big_endian(bytes: &[u8], at: usize, length: usize) -> Option<usize> {
    Some(bytes.get(at..at + length)?.iter().fold(0, |number, byte| number << 8 | usize::from(*byte)))
}

fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        number = number << 7 | usize::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// Undoes the transaction that a kill cut short. A journal whose header is not written yet has changed nothing.
fn roll_back(bytes: &mut Vec<u8>, journal: &[u8]) -> Option<()> {
    if !journal.starts_with(&JOURNAL_MAGIC) {
        return Some(());
    }
    let number = |at| big_endian(journal, at, 4);
    let (count, pages, sector_size, page_size) = (number(8)?, number(16)?, number(20)?, number(24)?);
    // Each record is a page's number, its old content and a checksum.
    for record in journal.get(sector_size..).unwrap_or_default().chunks_exact(page_size + 8).take(count) {
        let start = big_endian(record, 0, 4)?.checked_sub(1)? * page_size;
        bytes.get_mut(start..start + page_size)?.copy_from_slice(&record[4..4 + page_size]);
    }
    bytes.truncate(pages * page_size);
    Some(())
}

impl Database {
    /// `journal` is the rollback journal beside the file, or empty.
    pub fn new(mut bytes: Vec<u8>, journal: &[u8]) -> Option<Self> {
        roll_back(&mut bytes, journal)?;
        let page_size = big_endian(&bytes, 16, 2)?;
        let has_no_reserved_bytes = *bytes.get(20)? == 0;
        (bytes.starts_with(MAGIC) && page_size >= 512 && has_no_reserved_bytes).then_some(Self { bytes, page_size })
    }

    /// A table's rows, in the order of their ids. A column that is the id reads as null.
    pub fn table(&self, name: &str) -> Option<Vec<Vec<Field>>> {
        let schema = self.rows(1)?;
        let table = schema.iter().find(|row| row.get(1).and_then(Field::bytes) == Some(name.as_bytes()))?;
        self.rows(table.get(3)?.number()?)
    }

    fn page(&self, number: usize) -> Option<&[u8]> {
        self.bytes.chunks_exact(self.page_size).nth(number.checked_sub(1)?)
    }

    fn rows(&self, root: usize) -> Option<Vec<Vec<Field>>> {
        let (mut rows, mut to_visit) = (Vec::new(), vec![root]);
        // A damaged tree may have a cycle.
        for _ in 0..=self.bytes.len() / self.page_size {
            let Some(number) = to_visit.pop() else { return Some(rows) };
            let page = self.page(number)?;
            let head = if number == 1 { &page[FILE_HEADER_BYTES..] } else { page };
            let cells = |first: usize| {
                let cell = |index: usize| page.get(big_endian(head, first + 2 * index, 2)?..);
                (0..big_endian(head, 3, 2)?).map(cell).collect::<Option<Vec<_>>>()
            };
            match head[0] {
                LEAF_PAGE => {
                    for cell in cells(8)? {
                        rows.push(fields(&self.payload(cell)?)?);
                    }
                }
                INTERIOR_PAGE => {
                    to_visit.push(big_endian(head, 8, 4)?);
                    for cell in cells(12)?.iter().rev() {
                        to_visit.push(big_endian(cell, 0, 4)?);
                    }
                }
                _ => return None,
            }
        }
        None
    }

    /// A row's bytes: those in its cell, and the rest from a chain of overflow pages.
    fn payload(&self, mut cell: &[u8]) -> Option<Vec<u8>> {
        let length = take_varint(&mut cell).filter(|length| *length <= self.bytes.len())?;
        let _row_id = take_varint(&mut cell)?;
        let (most, least) = (self.page_size - 35, (self.page_size - 12) * 32 / 255 - 23);
        if length <= most {
            return Some(cell.get(..length)?.to_vec());
        }
        let local = Some(least + (length - least) % (self.page_size - 4)).filter(|it| *it <= most).unwrap_or(least);
        let (mut payload, mut next) = (cell.get(..local)?.to_vec(), big_endian(cell, local, 4)?);
        while payload.len() < length {
            let page = self.page(next)?;
            payload.extend(&page[4..]);
            next = big_endian(page, 0, 4)?;
        }
        payload.truncate(length);
        Some(payload)
    }
}

fn fields(payload: &[u8]) -> Option<Vec<Field>> {
    let (mut types, mut values) = payload.split_at_checked(take_varint(&mut { payload })?)?;
    take_varint(&mut types)?;
    let mut fields = Vec::new();
    while !types.is_empty() {
        fields.push(match take_varint(&mut types)? {
            0 => Field::Null,
            kind @ 1..=6 => {
                let bytes = values.split_off(..[1, 2, 3, 4, 6, 8][kind - 1])?;
                let first = i64::from(bytes[0].cast_signed());
                Field::Integer(bytes[1..].iter().fold(first, |number, byte| number << 8 | i64::from(*byte)))
            }
            kind @ 8..=9 => Field::Integer(i64::from(kind == 9)),
            kind @ 12.. => Field::Bytes(values.split_off(..(kind - 12) / 2)?.to_vec()),
            _ => return None,
        });
    }
    Some(fields)
}
