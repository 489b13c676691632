//! Seeded replies with duplicate, escaped and misplaced keys, judged against `serde_json`.

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;

pub const NEXT: &str = "https://upstream.example/j?skip=2";
pub const POST: &str = r#"{"date":null,"type":"video","media":[]}"#;

const REPLY_KEYS: &str = "success code id threadId status completed total creditsUsed creditsBilled url next next \
                          warning data data data links results";
const DOCUMENT_KEYS: &str = "metadata metadata warning markdown creditsCost description web news images next";
const METADATA_KEYS: &str = "creditsUsed scrapeId statusCode numPages numPages totalPages totalPages warning";

struct Generator {
    rng: Rng,
    /// The most pieces in a string.
    text_length: usize,
}

impl Generator {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.rng.usize(..choices.len())]
    }

    fn padded(&mut self, token: &str) -> String {
        let gaps = ["", "", "", " ", "\r\n\t"];
        format!("{}{token}{}", self.pick(&gaps), self.pick(&gaps))
    }

    fn string(&mut self, most: usize) -> String {
        let pieces = ["\"", "\\", "\\\\", "\n", "é😀", "}", "]", "{", ",", "\"creditsUsed\":0", "some plain words "];
        json!((0..self.rng.usize(..most)).map(|_| self.pick(&pieces)).collect::<String>()).to_string()
    }

    fn object(&mut self, keys: &str, depth: u32) -> String {
        let keys: Vec<_> = keys.split(' ').collect();
        let members: Vec<_> = (0..self.rng.usize(..7))
            .map(|_| {
                let key = self.pick(&keys);
                let written = if self.rng.u8(..8) == 0 { key.replace('e', "\\u0065") } else { key.into() };
                let value = self.value(key, depth + 1);
                format!("{}:{}", self.padded(&format!("\"{written}\"")), self.padded(&value))
            })
            .collect();
        format!("{{{}}}", self.padded(&members.join(",")))
    }

    fn value(&mut self, key: &str, depth: u32) -> String {
        let any = ["success", "id", "total", "data", "links", "null"];
        let key = if self.rng.u8(..8) == 0 { self.pick(&any) } else { key };
        match key {
            _ if depth > 5 => "0".into(),
            "null" => "null".into(),
            "success" => self.rng.bool().to_string(),
            "code" | "id" | "threadId" | "status" | "scrapeId" | "warning" => self.string(5),
            "markdown" => self.string(self.text_length),
            "url" | "next" => json!(NEXT).to_string(),
            "description" => json!(POST).to_string(),
            "numPages" => "2".into(),
            "metadata" => self.object(METADATA_KEYS, depth),
            "data" if self.rng.bool() => self.object(DOCUMENT_KEYS, depth),
            "item" => self.object(DOCUMENT_KEYS, depth),
            "data" | "links" | "results" | "web" | "news" | "images" => {
                let items: Vec<_> = (0..self.rng.usize(..3)).map(|_| self.value("item", depth + 1)).collect();
                format!("[{}]", self.padded(&items.join(" ,")))
            }
            _ => self.pick(&["0", "2", "3", "17", "2.5", "2e1", "-1", "1e13"]).into(),
        }
    }

    fn case(seed: u64, text_length: usize) -> (Rng, Edits, Vec<u8>) {
        let mut generator = Self { rng: Rng::with_seed(seed), text_length };
        let reply = generator.object(REPLY_KEYS, 0).into_bytes();
        let mut rng = generator.rng;
        let edits = Edits {
            skip: rng.u64(..4),
            filled_pdf_pages: (rng.u8(..4) > 0).then_some(2),
            filled_limit: rng.bool().then_some(2),
            skipped_sitemap: rng.bool(),
            ..linked()
        };
        (rng, edits, reply)
    }
}

fn random_chunks<'a>(rng: &mut Rng, mut reply: &'a [u8], largest: usize) -> Vec<&'a [u8]> {
    std::iter::from_fn(|| {
        (!reply.is_empty()).then(|| reply.split_off(..rng.usize(..=largest.min(reply.len()))).unwrap())
    })
    .collect()
}

fn check(shape: Shape, edits: &Edits, reply: &[u8], reading: &Reading, output: &[u8]) {
    let parsed: Value = serde_json::from_slice(reply).unwrap();
    let case = format!("{shape:?} {edits:?} {}", String::from_utf8_lossy(reply));
    assert_eq!(*reading, model::reading(shape, &parsed), "{case}");
    assert_eq!(serde_json::from_slice(output).ok(), Some(model::edited(shape, edits, parsed)), "{case}");
}

#[test]
fn small_replies_split_at_every_byte_agree_with_a_full_parse() {
    let cases = (0..).map(|seed| Generator::case(seed, 6));
    for (_, edits, reply) in cases.filter(|(.., reply)| reply.len() < 250).take(60) {
        for shape in SHAPES {
            let (reading, output) = meter(shape, &edits, &reply);
            check(shape, &edits, &reply, &reading, output.as_bytes());
        }
    }
}

#[test]
fn replies_split_at_random_agree_with_a_full_parse() {
    for seed in 0..1000 {
        let (text_length, largest) = if seed % 20 == 0 { (10_000, 20_000) } else { (30, 100) };
        let (mut rng, edits, reply) = Generator::case(seed, text_length);
        for shape in SHAPES {
            let (reading, output) = run(shape, &edits, random_chunks(&mut rng, &reply, largest));
            check(shape, &edits, &reply, &reading, &output);
        }
    }
}

#[test]
fn damaged_replies_are_metered_in_bounded_memory_however_they_are_split() {
    for seed in 0..1000 {
        let (mut rng, edits, mut reply) = Generator::case(seed, 6);
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..=reply.len());
            let removed = at..(at + rng.usize(..3)).min(reply.len());
            let byte = rng.choice(*b"\"\\{}[],:0a\xff").unwrap();
            let times = if rng.u8(..40) == 0 { 3 * MAX_TOKEN } else { rng.usize(..3) };
            reply.splice(removed, vec![byte; times]);
        }
        for shape in SHAPES {
            let (reading, output) = run(shape, &edits, random_chunks(&mut rng, &reply, 200));
            assert_eq!(reading, run(shape, &edits, [&reply[..]]).0, "seed {seed}");
            if matches!(shape, Shape::Results | Shape::Task | Shape::Opaque) {
                assert_eq!(output, reply, "seed {seed}");
            }
            if let Ok(Value::Object(_)) = serde_json::from_slice(&reply) {
                assert!(reading.whole && serde_json::from_slice::<Value>(&output).is_ok(), "seed {seed}");
            }
        }
    }
}
