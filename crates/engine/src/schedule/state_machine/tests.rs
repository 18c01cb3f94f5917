//! Plays are written as text. A letter is an instruction, and `(body|rescue|always)` a block. `F` flushes the handlers
//! `1`, `2` and `3`, and `I` includes `(xy)`.

use std::cell::RefCell;

use super::*;

fn parse(text: &mut std::str::Chars<'_>) -> (Vec<Item<char>>, Option<char>) {
    let mut items = Vec::new();
    loop {
        match text.next() {
            Some('(') => {
                let mut parts: [Vec<_>; 3] = Default::default();
                for part in &mut parts {
                    let end;
                    (*part, end) = parse(text);
                    if end == Some(')') {
                        break;
                    }
                }
                let [body, rescue, always] = parts;
                items.push(Item::Block(Arc::new(Block { id: None, body, rescue, always })));
            }
            end @ (None | Some('|' | ')')) => return (items, end),
            Some(letter) => items.push(Item::Instruction(letter)),
        }
    }
}

fn items(text: &str) -> Items<char> {
    parse(&mut text.chars()).0.into()
}

/// The handlers that are still notified. `s` is always skipped.
struct Notified(RefCell<Vec<char>>);

impl RunContext<char> for Notified {
    fn gathering(&self) -> Option<char> {
        Some('G')
    }

    fn skips(&self, instruction: &char) -> bool {
        *instruction == 's'
    }

    fn notified_from(&self, index: usize) -> Option<(usize, char)> {
        "123".chars().enumerate().skip(index).find(|(_, handler)| self.0.borrow().contains(handler))
    }
}

/// `events` holds words such as `a!`: after `a`, fail. `?` is unreachable, `~` clears errors, and `.` ends the host.
fn trace(play: &str, events: &str) -> String {
    let (mut host, context) = (HostState::new(items(play)).after_gathering(), Notified(vec!['1', '2', '3'].into()));
    let (mut ran, mut positions) = (String::new(), Vec::new());
    while let Some(instruction) = host.advance(&context, &mut Vec::new()) {
        ran.push(instruction);
        let mut position = Vec::new();
        host.position(&mut position);
        positions.push(position);
        context.0.borrow_mut().retain(|handler| *handler != instruction);
        let own = events.split(' ').find_map(|word| word.strip_prefix(instruction)).unwrap_or_default();
        for event in [instruction].into_iter().chain(own.chars()) {
            host.apply(match event {
                'F' => Transition::FlushHandlers,
                'I' => Transition::Include([Item::Included(7, items("(xy)"))].into()),
                '!' => Transition::Fail,
                '?' => Transition::BecomeUnreachable,
                '~' => Transition::ClearErrors,
                '.' => Transition::End,
                _ => continue,
            });
        }
    }
    assert!(positions.is_sorted_by(|earlier, later| earlier < later), "{play}: {positions:?}");
    let end = match host {
        HostState::Running(_) => "running",
        HostState::Unreachable(_) => "unreachable",
        HostState::Ended => "ended",
        HostState::Failed => "failed",
    };
    format!("{} {end}", &ran[1..])
}

#[test]
fn transitions() {
    for (play, events, expected) in [
        ("(asb)(c)", "", "abc ended"),
        ("(ab)(c)", "G!", " failed"),
        ("(ab)(c)", "a!", "a failed"),
        ("(ab|r|w)(c)", "", "abwc ended"),
        ("(ab|r|w)(c)", "a!", "arwc ended"),
        ("(ab||w)(c)", "a!", "aw failed"),
        ("(ab|rq|w)(c)", "a! r!", "arw failed"),
        ("(a|r|wv)(c)", "w!", "aw failed"),
        ("((a||v)b|r|w)(c)", "a!", "avrwc ended"),
        ("((a|q)b|r)(c)", "a! q!", "aqrc ended"),
        // A failure that is fatal for all reaches the other hosts twice under `run_once`.
        ("(a|r|w)(c)", "a!!", "aw failed"),
        ("((a)|r|w)(c)", "a!!", "arwc ended"),
        ("(ab|r|w)(c)", "a?", "a unreachable"),
        ("(ab)(c)", "a?~", "abc ended"),
        ("(ab)(c)", "a?!", "a failed"),
        ("(ab)(c)", "a!~", "a ended"),
        ("((ab)d)(c)", "a!~", "adc ended"),
        ("(ab||w)(c)", "a! w~", "awc ended"),
        ("(ab||w)(c)", "a.", "a ended"),
        ("(a|rq)(c)", "a! r.", "ar ended"),
        ("(a||wv)(c)", "a! w.", "aw failed"),
        ("((a||wv))(c)", "a! w.", "aw ended"),
        ("((ab)d)(c)", "a!.", "a failed"),
        ("(aIb)(c)", "", "aIxybc ended"),
        ("(Ib|r)(c)", "x!", "Ixrc ended"),
        ("(Ib|r)(c)", "I!", "Irc ended"),
        ("(FaF)", "", "F123aF ended"),
        ("(Fa)(c)", "2!", "F12 failed"),
        ("(Fa|r)(F)", "1!", "F1rF23 ended"),
        ("((a)||(F))(c)", "a!", "aF123 failed"),
    ] {
        assert_eq!(trace(play, events), expected, "{play} with {events}");
    }
}

#[test]
fn what_counts_as_rescued() {
    // Whether a failure at the last instruction is rescued, and whether 2.18 and 2.21 count it so.
    for (play, steps, expected) in [
        ("(a)", 1, [false; 3]),
        ("((a)|r)", 1, [true; 3]),
        ("(a|r|w)", 2, [false; 3]),
        ("(F|r)", 2, [true, false, true]),
        ("((F|r))", 2, [true; 3]),
        ("(a|r|F)", 3, [false, false, true]),
    ] {
        let (mut host, context) = (HostState::new(items(play)), Notified(vec!['1'].into()));
        for _ in 0..steps {
            if host.advance(&context, &mut Vec::new()) == Some('F') {
                host.apply(Transition::FlushHandlers);
            }
        }
        let found = [host.would_be_rescued(), host.counts_as_rescued(true), host.counts_as_rescued(false)];
        assert_eq!(found, expected, "{play}");
    }
}
