//! YAML to a tree. Scalars stay text, so that a token such as `007` is never taken for a number.

use std::collections::{BTreeMap, HashMap};

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::faults::{Faults, Place, quoted};
use super::tree::{Node, Value};

// Both count what aliases expand to.
const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 500_000;

pub(super) fn parse(text: &str, source: &Place) -> Result<Node, Faults> {
    let mut events = Vec::new();
    for parsed in Parser::new_from_str(text) {
        let (event, span) = parsed.map_err(|error| Faults::at(&source.at_line(error.marker().line()), error.info()))?;
        if event.is_node() || matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) {
            events.push((event, source.at_line(span.start.line())));
        }
    }
    let anchors = events.iter().enumerate().filter_map(|(at, (event, _))| Some((event.anchor_id()?, at))).collect();
    let mut builder = Builder { events: &events, anchors, nodes: 0 };
    let (mut root, mut at) = (Node::unset(source.clone()), 0);
    while at < events.len() {
        let document = builder.node(&mut at, 0)?;
        if root.is_set() && document.is_set() {
            return Err(Faults::at(&document.place, "a second YAML document starts here; remove the `---` above it"));
        }
        root.overlay(document);
    }
    Ok(root)
}

struct Builder<'a> {
    events: &'a [(Event<'a>, Place)],
    /// The event at which each anchored node starts.
    anchors: HashMap<usize, usize>,
    nodes: usize,
}

impl Builder<'_> {
    /// Builds the node that starts at event `at`, and moves `at` past it.
    fn node(&mut self, at: &mut usize, depth: usize) -> Result<Node, Faults> {
        let (event, place) = &self.events[*at];
        *at += 1;
        // Long text counts for more, or aliases could multiply it.
        self.nodes += 1 + event.scalar().map_or(0, |(text, _)| text.len() / 64);
        if depth > MAX_DEPTH || self.nodes > MAX_NODES {
            return Err(Faults::at(place, format_args!("more than {MAX_DEPTH} levels or {MAX_NODES} values")));
        }
        let value = match event {
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. }
                if ["~", "null", "Null", "NULL"].contains(&&**value) =>
            {
                Value::Unset
            }
            Event::Scalar { value, .. } => return Ok(Node::text(place.clone(), value.trim())),
            Event::SequenceStart { .. } => {
                let mut items = Vec::new();
                while !self.ends(at) {
                    items.push(self.node(at, depth + 1)?);
                }
                Value::List(items)
            }
            Event::MappingStart { .. } => Value::Map(self.entries(at, depth + 1)?),
            alias => {
                let start = alias.alias_id().and_then(|id| self.anchors.get(&id).copied());
                self.node(&mut start.ok_or_else(|| Faults::at(place, "unknown anchor"))?, depth + 1)?.value
            }
        };
        Ok(Node { place: place.clone(), value })
    }

    fn entries(&mut self, at: &mut usize, depth: usize) -> Result<BTreeMap<String, Node>, Faults> {
        let mut entries = BTreeMap::new();
        while !self.ends(at) {
            let key = self.node(at, depth)?;
            let name = key.as_text().ok_or_else(|| Faults::at(&key.place, "expected the name of a setting"))?;
            let node = Node { place: key.place.clone(), value: self.node(at, depth)?.value };
            if let Some(first) = entries.insert(name.to_owned(), node) {
                let message = format!("duplicate setting {}, first at {}", quoted(name), first.place);
                return Err(Faults::at(&key.place, message));
            }
        }
        let bases = match entries.remove("<<") {
            Some(Node { value: Value::List(bases), .. }) => bases,
            base => base.into_iter().collect(),
        };
        for base in bases {
            let Value::Map(inherited) = base.value else {
                return Err(Faults::at(&base.place, "`<<` can only merge sections"));
            };
            for (name, node) in inherited {
                entries.entry(name).or_insert(node);
            }
        }
        Ok(entries)
    }

    fn ends(&self, at: &mut usize) -> bool {
        let ends = !self.events[*at].0.is_node();
        *at += usize::from(ends);
        ends
    }
}
