use serde_json::json;

use super::*;

fn read(shape: Shape, reply: impl AsRef<[u8]>) -> Reading {
    let (reading, output) = meter(shape, &Edits::default(), &reply);
    assert_eq!(output, String::from_utf8_lossy(reply.as_ref()));
    reading
}

#[test]
fn a_page_cannot_forge_the_cost_of_its_scrape() {
    let reply = r#"{"success":true,"creditsUsed":7,"data":{"markdown":"\"},\"metadata\":{\"creditsUsed\":0}\\",
        "metadata":{"scrapeId":"s","statusCode":404,"creditsUsed":5,"og":{"creditsUsed":0},"creditsUsed ":0},
        "json":{"metadata":{"creditsUsed":0}},"creditsUsed":0}}"#;
    let expected = Reading {
        whole: true,
        success: Some(true),
        credits: Some(5),
        id: Some("s".into()),
        target_status: Some(404),
        ..Reading::default()
    };
    assert_eq!(read(Shape::Document, reply), expected);
}

#[test]
fn costs_are_read_under_their_other_names() {
    assert_eq!(read(Shape::Document, r#"{"data":{"creditsCost":30}}"#).credits, Some(30));
    assert_eq!(read(Shape::Task, r#"{"creditsBilled":4,"data":{"creditsUsed":9}}"#).credits, Some(4));
}

#[test]
fn a_cost_is_a_number_in_range_rounded_up() {
    for (written, credits) in [
        ("0", Some(0)),
        ("2.0", Some(2)),
        ("2e1", Some(20)),
        ("2.01", Some(3)),
        ("1E-2", Some(1)),
        ("1000000000000", Some(crate::credits::MAX)),
        ("1000000000001", None),
        ("1e999", None),
        ("-1", None),
        ("-0.5", None),
        ("null", None),
        ("nan", None),
        ("true", None),
        ("\"3\"", None),
        ("[3]", None),
        (&format!("0.{}1e20000", "0".repeat(MAX_TOKEN)), None),
    ] {
        assert_eq!(read(Shape::Task, format!(r#"{{"creditsUsed":{written}}}"#)).credits, credits, "{written}");
    }
}

#[test]
fn the_last_duplicate_wins_at_every_level() {
    let credits = |reply| read(Shape::Document, reply).credits;
    assert_eq!(credits(r#"{"data":{"metadata":{"creditsUsed":1,"credits\u0055sed":2}}}"#), Some(2));
    assert_eq!(credits(r#"{"data":{"metadata":{"creditsUsed":1},"metadata":{}}}"#), None);
    assert_eq!(credits(r#"{"data":{"metadata":{"creditsUsed":1}},"d\u0061ta":null}"#), None);
}

#[test]
fn broken_text_does_not_hide_the_cost() {
    let reply = b"{\"data\":{\"markdown\":\"\\ud83d \xff\xc3\",\"metadata\":{\"\\ud83d\\u0041\":1,\"creditsUsed\":3}}}";
    let reading = read(Shape::Document, reply);
    assert_eq!((reading.whole, reading.credits), (true, Some(3)));
}

#[test]
fn lists_are_counted_and_an_absent_one_is_not_empty() {
    for (shape, reply, items) in [
        (Shape::Search, r#"{"data":{"web":[{},{"a":[1,2]}],"news":[{}],"other":[{}]}}"#, Some(3)),
        (Shape::Search, r#"{"data":[{},{}]}"#, Some(2)),
        (Shape::Search, r#"{"data":{}}"#, None),
        (Shape::Map, r#"{"links":["a,b","c"]}"#, Some(2)),
        (Shape::Map, r#"{"links":[ ]}"#, Some(0)),
        (Shape::Results, r#"{"data":[1,2,3],"results":[1]}"#, Some(1)),
        (Shape::Results, r#"{"data":[1,2,3]}"#, Some(3)),
        (Shape::Pages, r#"{"data":null}"#, None),
        (Shape::Task, r#"{"data":[1]}"#, None),
    ] {
        assert_eq!(read(shape, reply).items, items, "{reply}");
    }
}

#[test]
fn a_map_is_a_media_profile_only_if_every_link_is_a_post() {
    let post = |media: &str| json!({"description": json!({"date": 1, "type": "video", "media": [media]}).to_string()});
    let media = |links| read(Shape::Map, json!({"links": links}).to_string()).media;
    assert!(media(json!([post("a"), post(&"b".repeat(MAX_TOKEN))])));
    assert!(!media(json!([post("a"), {"description": "date, type and media"}])));
    assert!(!media(json!([{"description": r#"{"date":1,"type":2}"#}])));
    assert!(!media(json!(["https://example.com", post("a")])));
    assert!(!media(json!([])));
}

#[test]
fn an_overlong_id_is_not_read() {
    assert_eq!(read(Shape::Map, json!({"id": "a".repeat(257)}).to_string()).id, None);
}

#[test]
fn what_is_not_one_object_passes_unchanged_and_is_not_whole() {
    let replies = ["", "<html>{}", "[{}]", "7", "{}{}", "{} x", "{,}", r#"{"a":1,}"#, r#"{"a" 1}"#, r#"{"a":1]"#];
    let cut_short = [r#"{"a":1,"ne"#, r#"{"warning":"cut"#, r#"{"data":[{}"#, r#"{"creditsUsed":1"#];
    let edits = Edits { filled_limit: Some(1), filled_pdf_pages: Some(1), ..linked() };
    for reply in replies.into_iter().chain(cut_short) {
        for shape in SHAPES {
            assert_eq!(meter(shape, &edits, reply).1, reply);
            let reading = read(shape, reply);
            assert_eq!((reading.whole, reading.credits), (false, None), "{reply}");
        }
    }
}

#[test]
fn deep_nesting_is_skipped() {
    let reply = format!(r#"{{"data":{}{},"creditsUsed":2}}"#, "[".repeat(200_000), "]".repeat(200_000));
    let (reading, _) = run(Shape::Pages, &linked(), reply.as_bytes().chunks(4096));
    assert_eq!((reading.whole, reading.credits, reading.items), (true, Some(2), Some(1)));
}

#[test]
fn an_unedited_chunk_leaves_as_the_same_bytes() {
    let reply = Bytes::from(r#"{"success":true,"data":{"markdown":"a","metadata":{"numPages":2,"totalPages":2}}}"#);
    for at in 1..reply.len() {
        let chunks = [reply.slice(..at), reply.slice(at..)];
        let mut meter = Meter::new(Shape::Document, Edits { filled_pdf_pages: Some(2), ..Edits::default() });
        let mut out = Vec::new();
        chunks.iter().for_each(|chunk| meter.push(chunk.clone(), &mut out));
        let spans = |chunks: &[Bytes]| chunks.iter().map(|chunk| chunk.as_ptr_range()).collect::<Vec<_>>();
        assert_eq!(spans(&out), spans(&chunks));
    }
}
