//! Finds the end of a JSON string. Nearly every byte of a reply goes through here.

use memchr::memchr;

const BLOCK: usize = 64;

/// The index after the quote that closes the string, if this chunk has it. `escaped` carries, from one chunk to the
/// next, a backslash that has yet to escape its byte.
#[inline]
pub fn string_end(chunk: &[u8], at: usize, escaped: &mut bool) -> Option<usize> {
    let start = at + usize::from(std::mem::take(escaped));
    let text = &chunk[start..];
    let mut searched = 0;
    while let Some(length) = memchr(b'"', &text[searched..]) {
        let quote = searched + length;
        if !ends_in_escape(&text[..quote]) {
            return Some(start + quote + 1);
        }
        searched = skip_escaped_quotes(text, quote + 1);
    }
    *escaped = ends_in_escape(text);
    None
}

fn ends_in_escape(text: &[u8]) -> bool {
    text.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

/// Skips the blocks in which every quote follows exactly one backslash. Text with one escaped quote usually has many,
/// and stopping at each costs more than reading every byte. `at` must be at least 2.
fn skip_escaped_quotes(text: &[u8], mut at: usize) -> usize {
    while let Some(block) = text[at - 2..].first_chunk::<{ BLOCK + 2 }>() {
        // No branch and no early exit, so that this compiles to vector instructions.
        let may_close = (0..BLOCK)
            .fold(false, |found, i| found | ((block[i + 2] == b'"') & ((block[i + 1] != b'\\') | (block[i] == b'\\'))));
        if may_close {
            break;
        }
        at += BLOCK;
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closing_quote_is_found_at_every_place_in_a_block() {
        for ending in ["", r"\\", r#"\""#, r#"\\\""#, r"\\\\"] {
            for padding in 0..3 * BLOCK {
                let string = format!(r#"\"{}{ending}""#, "a".repeat(padding));
                let chunk = format!("{string}{}", " ".repeat(2 * BLOCK));
                assert_eq!(string_end(chunk.as_bytes(), 0, &mut false), Some(string.len()), "{string}");
            }
        }
    }
}
