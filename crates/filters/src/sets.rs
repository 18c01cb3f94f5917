//! Lists as sets, and combinations of lists.

mod order;

use callsheet_jinja::call::{Builtin, Items, Rest, Unforced};
use callsheet_jinja::{Context, Result, bail, builtins};
use callsheet_value::{List, Value};

use order::IntegerSet;

pub(crate) const FILTERS: &[Builtin] = builtins![
    "union" => union(a, b),
    "intersect" => intersect(a, b),
    "difference" => difference(a, b),
    "symmetric_difference" => symmetric_difference(a, b),
    "zip" => zip(context, lists, strict = false),
    "zip_longest" => zip_longest(context, lists, fillvalue = Value::None),
    "product" => product(context, lists, repeat = 1),
    "permutations" => permutations(context, iterable, r),
    "combinations" => combinations(context, iterable, r),
];

/// Python's sets give integers in an order that is the same on every run, so that is kept. Anything
/// else comes in order of first appearance, where Python's order changes from run to run.
fn operate(
    a: &List,
    b: &List,
    integers: fn(IntegerSet, IntegerSet) -> IntegerSet,
    keep: fn(bool, bool) -> bool,
) -> List {
    if let Some((a, b)) = IntegerSet::of(a).zip(IntegerSet::of(b)) {
        return integers(a, b).iter().collect();
    }
    let [in_a, in_b] = [a, b].map(|items| items.iter().collect::<foldhash::HashSet<_>>());
    let mut seen = foldhash::HashSet::default();
    a.iter()
        .chain(b.iter())
        .filter(|item| keep(in_a.contains(item), in_b.contains(item)) && seen.insert(*item))
        .collect()
}

fn union(a: List, b: List) -> List {
    operate(&a, &b, IntegerSet::union, |_, _| true)
}

fn intersect(a: List, b: List) -> List {
    operate(&a, &b, IntegerSet::intersection, |a, b| a && b)
}

fn difference(a: List, b: List) -> List {
    operate(&a, &b, IntegerSet::difference, |a, b| a && !b)
}

fn symmetric_difference(a: List, b: List) -> List {
    operate(&a, &b, IntegerSet::symmetric_difference, |a, b| a != b)
}

fn zip(context: &dyn Context, lists: Rest, strict: bool) -> Result<List> {
    let lists = lists.converted::<Items>(context)?;
    let length = lists.iter().map(|items| items.len()).min().unwrap_or(0);
    if strict && lists.iter().any(|items| items.len() != length) {
        bail!("zip() was given lists of different lengths");
    }
    Ok((0..length).map(|index| Value::tuple(lists.iter().map(|items| &items[index]))).collect())
}

fn zip_longest(context: &dyn Context, lists: Rest, filler: Unforced) -> Result<List> {
    let lists = lists.converted::<Items>(context)?;
    let length = lists.iter().map(|items| items.len()).max().unwrap_or(0);
    Ok((0..length).map(|index| Value::tuple(lists.iter().map(|items| items.get(index).unwrap_or(&filler)))).collect())
}

/// Every way to pick one item from each pool in turn, among the indexes that `allowed` lets follow those picked.
fn pick(context: &dyn Context, pools: &[&[Value]], allowed: impl Fn(&[usize], usize) -> bool) -> Result<List> {
    let mut rows = vec![Vec::new()];
    for pool in pools {
        let mut longer = Vec::new();
        for row in &rows {
            longer
                .extend((0..pool.len()).filter(|index| allowed(row, *index)).map(|index| [row, &[index][..]].concat()));
            context.limits().check_items(longer.len().saturating_mul(row.len() + 1))?;
        }
        rows = longer;
    }
    Ok(rows.iter().map(|row| Value::tuple(row.iter().zip(pools).map(|(index, pool)| &pool[*index]))).collect())
}

fn size(context: &dyn Context, count: i64) -> Result<usize> {
    let Ok(count) = usize::try_from(count) else { bail!("the count must not be negative") };
    context.limits().check_items(count).map(|()| count)
}

fn product(context: &dyn Context, lists: Rest, repeat: i64) -> Result<List> {
    let lists = lists.converted::<Items>(context)?;
    pick(context, &lists.iter().map(|items| &items[..]).collect::<Vec<_>>().repeat(size(context, repeat)?), |_, _| true)
}

fn permutations(context: &dyn Context, items: Items, count: Option<i64>) -> Result<List> {
    let count = count.map_or(Ok(items.len()), |count| size(context, count))?;
    pick(context, &vec![&items[..]; count], |row, index| count <= items.len() && !row.contains(&index))
}

fn combinations(context: &dyn Context, items: Items, count: i64) -> Result<List> {
    let count = size(context, count)?;
    pick(context, &vec![&items[..]; count], |row, index| {
        row.last() < Some(&index) && index + count - row.len() <= items.len()
    })
}
