//! Follows the lexer through a reply, taking down its figures and deciding the edits.

use std::mem;

use super::{
    Edits, Reading, Shape,
    editor::Editor,
    lexer::{Kind, Offset, Visitor},
    paths::{self, Field, LISTS, MAX_DEPTH, Place},
    rewrite, value,
};

/// The upstream's own warning in an object that may get one of ours. It can come before the figures that decide
/// that, so it is moved to the end of the object.
#[derive(Default)]
enum Warning {
    #[default]
    Absent,
    Taken(Vec<u8>),
    /// Too long to move, or a container. It stays, and no second key is added.
    Passed,
}

pub struct Reader {
    pub editor: Editor,
    shape: Shape,
    edits: Edits,
    place: Place,
    /// The places around the current one, outermost first.
    around: [Place; MAX_DEPTH],
    depth: usize,
    /// Whether members of the current place may be taken out or added.
    editing: bool,
    /// The meaning and kind of the current value.
    field: Field,
    kind: Kind,
    reading: Reading,
    other_credits: Option<u64>,
    lengths: [Option<u64>; LISTS],
    media_links: u64,
    link_is_media: bool,
    pages_read: Option<u64>,
    pages_in_file: Option<u64>,
    job_link: Option<Vec<u8>>,
    reply_warning: Warning,
    document_warning: Warning,
}

impl Reader {
    pub fn new(shape: Shape, edits: Edits) -> Self {
        Self {
            editor: Editor::default(),
            shape,
            edits,
            place: Place::Outside,
            around: Default::default(),
            depth: 0,
            editing: false,
            field: Field::Ignored,
            kind: Kind::Object,
            reading: Reading::default(),
            other_credits: None,
            lengths: [None; LISTS],
            media_links: 0,
            link_is_media: false,
            pages_read: None,
            pages_in_file: None,
            job_link: None,
            reply_warning: Warning::Absent,
            document_warning: Warning::Absent,
        }
    }

    pub fn take_reading(&mut self) -> Reading {
        let lengths = self.lengths.into_iter().flatten();
        let items = lengths.reduce(|sum, length| if self.shape == Shape::Results { sum } else { sum + length });
        Reading {
            // No reply is known to state both. If one does, the higher is the safe one to book.
            credits: self.reading.credits.max(self.other_credits),
            items,
            media: self.media_links > 0 && items == Some(self.media_links),
            ..mem::take(&mut self.reading)
        }
    }

    fn move_to(&mut self, place: Place) {
        self.place = place;
        self.editing = match place {
            Place::Reply => matches!(self.shape, Shape::JobStart | Shape::Pages) || self.may_have_notice(),
            _ => self.may_have_notice(),
        };
    }

    fn may_have_notice(&self) -> bool {
        match self.place {
            Place::Reply => rewrite::may_have_notice(self.shape, &self.edits),
            Place::Document => self.edits.filled_pdf_pages.is_some(),
            _ => false,
        }
    }

    fn notice(&self) -> Option<String> {
        if self.place == Place::Document {
            return rewrite::pdf_notice(&self.edits, self.pages_read, self.pages_in_file);
        }
        let longest = self.lengths.into_iter().max().flatten();
        let found = if self.shape == Shape::Pages { self.reading.completed } else { longest };
        rewrite::reply_notice(self.shape, &self.edits, found)
    }

    fn warning(&mut self) -> &mut Warning {
        if self.place == Place::Document { &mut self.document_warning } else { &mut self.reply_warning }
    }

    /// Counts a member of a list, and says where it leads if there is anything to learn inside.
    fn count_item(&mut self, list: u8) -> Option<Place> {
        let length = self.lengths[usize::from(list)].get_or_insert(0);
        let earlier = mem::replace(length, *length + 1);
        match self.shape {
            // One ordinary link settles that this is no media profile.
            Shape::Map => (self.media_links == earlier).then_some(Place::MapLink),
            Shape::Search | Shape::Pages if self.edits.filled_pdf_pages.is_some() => {
                self.forget_metadata();
                Some(Place::Document)
            }
            _ => None,
        }
    }

    /// Forgets what an earlier member of the same name held, and says where this one leads.
    fn begin_member(&mut self) -> Option<Place> {
        match self.field {
            Field::Document => {
                self.other_credits = None;
                self.forget_metadata();
                Some(Place::Document)
            }
            Field::Metadata => {
                self.forget_metadata();
                Some(Place::Metadata)
            }
            Field::SearchData => {
                self.lengths = [None; LISTS];
                Some(if self.kind == Kind::Array { Place::List(0) } else { Place::Sources })
            }
            Field::List(list) => {
                self.lengths[usize::from(list)] = None;
                self.media_links = 0;
                Some(Place::List(list))
            }
            _ => None,
        }
    }

    fn forget_metadata(&mut self) {
        (self.pages_read, self.pages_in_file) = (None, None);
        if self.shape == Shape::Document {
            (self.reading.credits, self.reading.id, self.reading.target_status) = (None, None, None);
        }
    }

    fn enter(&mut self, place: Place) {
        self.around[self.depth] = self.place;
        self.depth += 1;
        self.move_to(place);
        self.field = Field::Ignored;
        if let Place::List(list) = place {
            self.lengths[usize::from(list)] = Some(0);
        }
        if self.editing {
            self.editor.open();
        }
    }

    fn take_warning(&mut self, token: &[u8], end: Offset) {
        if !token.is_empty() && self.editor.can_cut(end) {
            self.editor.cut();
            *self.warning() = Warning::Taken(token.to_vec());
            return;
        }
        self.editor.keep();
        *self.warning() = Warning::Passed;
        if self.kind == Kind::String
            && let Some(notice) = self.notice()
        {
            self.editor.write(end - 1, format!(" {notice}"));
        }
    }

    fn append_members(&mut self, at: Offset) {
        if self.place == Place::Reply
            && let Some(token) = self.job_link.take()
            && let Some(link) = rewrite::job_link(self.shape, &self.edits, &token, self.lengths[0].unwrap_or(0) == 0)
        {
            self.editor.append(at, if self.shape == Shape::Pages { "next" } else { "url" }, &link);
        }
        let notice = if self.may_have_notice() { self.notice() } else { None };
        let warning = match (mem::take(self.warning()), notice) {
            (Warning::Passed, _) | (Warning::Absent, None) => return,
            (Warning::Absent, Some(notice)) => rewrite::join(b"", &notice),
            (Warning::Taken(token), Some(notice)) => rewrite::join(&token, &notice),
            (Warning::Taken(token), None) => token,
        };
        self.editor.append(at, "warning", &warning);
    }
}

impl Visitor for Reader {
    fn comma(&mut self, at: Offset) {
        if self.editing {
            self.editor.comma(at);
        }
    }

    fn key_begins(&mut self, at: Offset) {
        if self.editing {
            self.editor.key_begins(at);
        }
    }

    fn key(&mut self, token: &[u8]) {
        self.field = match paths::field(self.shape, self.place, &value::key(token)) {
            Field::Warning if !self.may_have_notice() => Field::Ignored,
            field => field,
        };
        match self.field {
            Field::JobLink => self.editor.cut(),
            Field::Warning => {}
            _ => self.editor.keep(),
        }
    }

    fn value_begins(&mut self, kind: Kind) -> bool {
        self.kind = kind;
        let inside = match self.place {
            Place::Outside => Some(Place::Reply),
            Place::List(list) => self.count_item(list),
            _ => self.begin_member(),
        };
        match inside {
            Some(place) if kind == if matches!(place, Place::List(_)) { Kind::Array } else { Kind::Object } => {
                self.enter(place);
                true
            }
            Some(_) => false,
            None => self.field != Field::Ignored && matches!(kind, Kind::String | Kind::Scalar),
        }
    }

    fn value(&mut self, token: &[u8], end: Offset) {
        match self.field {
            Field::Success => self.reading.success = value::boolean(token),
            Field::Code => self.reading.code = value::name(token),
            Field::Credits => self.reading.credits = value::count(token),
            Field::OtherCredits => self.other_credits = value::count(token),
            Field::Id => self.reading.id = value::name(token),
            Field::ThreadId => self.reading.thread_id = value::name(token),
            Field::Status => self.reading.status = value::name(token),
            Field::Completed => self.reading.completed = value::count(token),
            Field::Total => self.reading.total = value::count(token),
            Field::TargetStatus => self.reading.target_status = value::count(token),
            Field::PagesRead => self.pages_read = value::count(token),
            Field::PagesInFile => self.pages_in_file = value::count(token),
            Field::Description => self.link_is_media = value::describes_media(token),
            Field::JobLink => self.job_link = Some(value::whole(token).unwrap_or_default().to_vec()),
            Field::Warning => self.take_warning(token, end),
            Field::Ignored | Field::Document | Field::Metadata | Field::SearchData | Field::List(_) => {}
        }
    }

    fn close(&mut self, at: Offset) {
        if self.editing {
            self.append_members(at);
            self.editor.close(at);
        }
        self.media_links += u64::from(mem::take(&mut self.link_is_media));
        self.field = Field::Ignored;
        self.depth -= 1;
        self.move_to(self.around[self.depth]);
    }

    fn fault(&mut self, at: Offset) {
        self.editor.close(at);
    }
}
