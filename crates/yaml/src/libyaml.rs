//! A safe face on libyaml's parser and emitter. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_void};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::{ptr, slice};

use callsheet_source::{SourceId, Span};
use libyaml_rs as sys;

/// How a scalar is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Literal,
    Folded,
}

/// A position, counted from 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark {
    pub line: u32,
    pub column: u32,
}

impl Mark {
    pub fn span(self, source: Option<SourceId>) -> Option<Span> {
        source.map(|source| source.at(self.line + 1, self.column + 1))
    }

    fn of(mark: sys::yaml_mark_t) -> Self {
        Self { line: mark.line as u32, column: mark.column as u32 }
    }

    fn at_offset(text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let line = before.rsplit('\n').next().unwrap_or_default();
        Self { line: before.matches('\n').count() as u32, column: line.chars().count() as u32 }
    }
}

pub struct Properties {
    pub anchor: Option<String>,
    pub tag: Option<String>,
}

pub enum Event {
    StreamStart,
    StreamEnd,
    DocumentStart,
    DocumentEnd,
    Alias(String),
    Scalar { properties: Properties, text: String, plain: bool },
    SequenceStart(Properties),
    MappingStart(Properties),
    CollectionEnd,
}

pub struct SyntaxError {
    pub problem: String,
    pub at: Mark,
    pub context: Option<(String, Mark)>,
}

pub struct Parser<'a> {
    /// Boxed, because it points at itself.
    raw: Box<MaybeUninit<sys::yaml_parser_t>>,
    text: &'a str,
}

/// # Safety
/// `pointer` is null or points to a NUL-terminated string.
unsafe fn owned(pointer: *const u8) -> Option<String> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer.cast()) }.to_string_lossy().into_owned())
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut raw = Box::new_uninit();
        // SAFETY: `initialize` fills the whole parser and cannot fail, and `text` outlives it.
        unsafe {
            let _ = sys::yaml_parser_initialize(raw.as_mut_ptr());
            sys::yaml_parser_set_input_string(raw.as_mut_ptr(), text.as_ptr(), text.len() as u64);
        }
        Self { raw, text }
    }

    pub fn next(&mut self) -> Result<(Event, Mark), SyntaxError> {
        let mut event = MaybeUninit::uninit();
        // SAFETY: the parser is initialised. A successful call fills `event`, which is copied out before it is freed.
        unsafe {
            if !sys::yaml_parser_parse(self.raw.as_mut_ptr(), event.as_mut_ptr()).ok {
                return Err(self.error());
            }
            let copied = (copy_event(event.assume_init_ref()), Mark::of(event.assume_init_ref().start_mark));
            sys::yaml_event_delete(event.as_mut_ptr());
            Ok(copied)
        }
    }

    fn error(&self) -> SyntaxError {
        // SAFETY: the parser is initialised, and its messages are null or static strings.
        unsafe {
            let parser = self.raw.assume_init_ref();
            let at = match parser.error {
                sys::YAML_READER_ERROR => Mark::at_offset(self.text, parser.problem_offset as usize),
                _ => Mark::of(parser.problem_mark),
            };
            let context = owned(parser.context.cast()).map(|context| (context, Mark::of(parser.context_mark)));
            SyntaxError { problem: owned(parser.problem.cast()).unwrap_or_default(), at, context }
        }
    }
}

/// # Safety
/// `event` came from the parser and has not been freed.
unsafe fn copy_event(event: &sys::yaml_event_t) -> Event {
    // SAFETY: each arm reads the member of the union that the event's type names.
    unsafe {
        let properties = |anchor, tag| Properties { anchor: owned(anchor), tag: owned(tag) };
        match event.type_ {
            sys::YAML_STREAM_START_EVENT => Event::StreamStart,
            sys::YAML_DOCUMENT_START_EVENT => Event::DocumentStart,
            sys::YAML_DOCUMENT_END_EVENT => Event::DocumentEnd,
            sys::YAML_ALIAS_EVENT => Event::Alias(owned(event.data.alias.anchor).unwrap_or_default()),
            sys::YAML_SCALAR_EVENT => {
                let scalar = event.data.scalar;
                let bytes = slice::from_raw_parts(scalar.value, scalar.length as usize);
                Event::Scalar {
                    properties: properties(scalar.anchor, scalar.tag),
                    text: String::from_utf8_lossy(bytes).into_owned(),
                    plain: scalar.plain_implicit,
                }
            }
            sys::YAML_SEQUENCE_START_EVENT => {
                Event::SequenceStart(properties(event.data.sequence_start.anchor, event.data.sequence_start.tag))
            }
            sys::YAML_MAPPING_START_EVENT => {
                Event::MappingStart(properties(event.data.mapping_start.anchor, event.data.mapping_start.tag))
            }
            sys::YAML_SEQUENCE_END_EVENT | sys::YAML_MAPPING_END_EVENT => Event::CollectionEnd,
            _ => Event::StreamEnd,
        }
    }
}

impl Drop for Parser<'_> {
    fn drop(&mut self) {
        // SAFETY: initialised in `new`, and never used again.
        unsafe { sys::yaml_parser_delete(self.raw.as_mut_ptr()) }
    }
}

pub struct Scalar<'a> {
    pub tag: &'static str,
    pub text: Cow<'a, str>,
    /// Whether a reader would find the tag by itself if the text were plain, and if it were quoted.
    pub implied: (bool, bool),
    pub style: Style,
}

pub enum Output<'a> {
    StreamStart,
    DocumentStart { explicit: bool },
    Scalar(&'a Scalar<'a>),
    SequenceStart { flow: bool },
    SequenceEnd,
    MappingStart { flow: bool },
    MappingEnd,
    DocumentEnd { explicit: bool },
    StreamEnd,
}

pub struct Emitter<'a> {
    raw: Box<MaybeUninit<sys::yaml_emitter_t>>,
    sink: PhantomData<&'a mut Vec<u8>>,
}

/// # Safety
/// `sink` is the vector given to `Emitter::new`, and `buffer` holds `size` bytes.
unsafe fn append(sink: *mut c_void, buffer: *mut u8, size: u64) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { (*sink.cast::<Vec<u8>>()).extend_from_slice(slice::from_raw_parts(buffer, size as usize)) };
    1
}

impl<'a> Emitter<'a> {
    pub fn new(sink: &'a mut Vec<u8>, options: &crate::DumpOptions) -> Self {
        let mut raw = Box::new_uninit();
        // SAFETY: `initialize` fills the whole emitter and cannot fail, and `sink` stays borrowed while it lives.
        unsafe {
            let emitter = raw.as_mut_ptr();
            let _ = sys::yaml_emitter_initialize(emitter);
            sys::yaml_emitter_set_output(emitter, append, ptr::from_mut(sink).cast());
            sys::yaml_emitter_set_indent(emitter, options.indent);
            sys::yaml_emitter_set_width(emitter, options.width);
            sys::yaml_emitter_set_unicode(emitter, options.allow_unicode);
            sys::yaml_emitter_set_canonical(emitter, options.canonical);
        }
        Self { raw, sink: PhantomData }
    }

    pub fn emit(&mut self, output: Output) -> Result<(), String> {
        let mut event = MaybeUninit::uninit();
        // SAFETY: the emitter is initialised, and takes over the event only once that is filled.
        unsafe {
            if fill_event(event.as_mut_ptr(), output)
                && sys::yaml_emitter_emit(self.raw.as_mut_ptr(), event.as_mut_ptr()).ok
            {
                return Ok(());
            }
            Err(owned(self.raw.assume_init_ref().problem.cast()).unwrap_or_else(|| "a value is too large".into()))
        }
    }
}

/// # Safety
/// `event` is writable.
unsafe fn fill_event(event: *mut sys::yaml_event_t, output: Output) -> bool {
    let (none, sequence, mapping) = (ptr::null(), c"tag:yaml.org,2002:seq", c"tag:yaml.org,2002:map");
    // SAFETY: libyaml copies the strings, which are NUL-terminated or come with their length.
    let filled = unsafe {
        match output {
            Output::StreamStart => sys::yaml_stream_start_event_initialize(event, sys::YAML_UTF8_ENCODING),
            Output::DocumentStart { explicit } => {
                let no_tags = ptr::null_mut();
                sys::yaml_document_start_event_initialize(event, ptr::null_mut(), no_tags, no_tags, !explicit)
            }
            Output::Scalar(scalar) => {
                let (Ok(tag), Ok(length)) = (CString::new(scalar.tag), i32::try_from(scalar.text.len())) else {
                    return false;
                };
                let style = match scalar.style {
                    Style::Plain => sys::YAML_PLAIN_SCALAR_STYLE,
                    Style::SingleQuoted => sys::YAML_SINGLE_QUOTED_SCALAR_STYLE,
                    Style::DoubleQuoted => sys::YAML_DOUBLE_QUOTED_SCALAR_STYLE,
                    Style::Literal => sys::YAML_LITERAL_SCALAR_STYLE,
                    Style::Folded => sys::YAML_FOLDED_SCALAR_STYLE,
                };
                let (tag, text, (plain, quoted)) = (tag.as_ptr().cast(), scalar.text.as_ptr(), scalar.implied);
                sys::yaml_scalar_event_initialize(event, none, tag, text, length, plain, quoted, style)
            }
            Output::SequenceStart { flow } => {
                let style = if flow { sys::YAML_FLOW_SEQUENCE_STYLE } else { sys::YAML_BLOCK_SEQUENCE_STYLE };
                sys::yaml_sequence_start_event_initialize(event, none, sequence.as_ptr().cast(), true, style)
            }
            Output::SequenceEnd => sys::yaml_sequence_end_event_initialize(event),
            Output::MappingStart { flow } => {
                let style = if flow { sys::YAML_FLOW_MAPPING_STYLE } else { sys::YAML_BLOCK_MAPPING_STYLE };
                sys::yaml_mapping_start_event_initialize(event, none, mapping.as_ptr().cast(), true, style)
            }
            Output::MappingEnd => sys::yaml_mapping_end_event_initialize(event),
            Output::DocumentEnd { explicit } => sys::yaml_document_end_event_initialize(event, !explicit),
            Output::StreamEnd => sys::yaml_stream_end_event_initialize(event),
        }
    };
    filled.ok
}

impl Drop for Emitter<'_> {
    fn drop(&mut self) {
        // SAFETY: initialised in `new`, and never used again.
        unsafe { sys::yaml_emitter_delete(self.raw.as_mut_ptr()) }
    }
}
