use serde_json::{Value, json};

use super::*;

const NEXT: &str = r#""next":"https:\/\/upstream.example/v2/crawl/j?skip=2&limit=%35""#;

fn pdf_cap() -> Edits {
    Edits { filled_pdf_pages: Some(6), ..linked() }
}

fn parse(output: &str) -> Value {
    serde_json::from_str(output).unwrap()
}

#[test]
fn next_moves_to_the_end_from_wherever_it_stood() {
    let next = format!(r#""next":"{LINK}?skip=2&limit=%35""#);
    for (reply, expected) in [
        (format!(r#"{{{NEXT},"data":[1]}}"#), format!(r#"{{"data":[1],{next}}}"#)),
        (format!(r#"{{"a":1,{NEXT},"data":[1]}}"#), format!(r#"{{"a":1,"data":[1],{next}}}"#)),
        (format!(r#"{{"data":[1],{NEXT}}}"#), format!(r#"{{"data":[1],{next}}}"#)),
        (format!("{{ {NEXT} }}\n"), format!("{{ {next}}}\n")),
        (format!(r#"{{"n\u0065xt" : 1 , {NEXT} , "a":{{{NEXT}}}}}"#), format!(r#"{{"a":{{{NEXT}}},{next}}}"#)),
        (r#"{"next":null,"data":[]}"#.into(), r#"{"data":[],"next":null}"#.into()),
    ] {
        assert_eq!(meter(Shape::Pages, &linked(), reply).1, expected);
    }
}

#[test]
fn next_is_dropped_when_following_it_would_loop() {
    let has_next = |skip, data| {
        let output = meter(Shape::Pages, &Edits { skip, ..linked() }, format!(r#"{{{NEXT},"data":{data}}}"#)).1;
        parse(&output).get("next").is_some()
    };
    assert!(!has_next(2, "[]"));
    assert!(!has_next(3, "[]"));
    assert!(has_next(1, "[]"));
    assert!(has_next(2, "[{}]"));
}

#[test]
fn a_link_that_cannot_be_rewritten_is_dropped() {
    let long = json!({"next": format!("https://upstream.example/?skip=1&a={}", "a".repeat(MAX_TOKEN)), "data": [1]});
    for reply in [long.to_string(), r#"{"next":["https://upstream.example"],"data":[1]}"#.into()] {
        assert_eq!(meter(Shape::Pages, &linked(), reply).1, r#"{"data":[1]}"#);
    }
    assert_eq!(meter(Shape::Pages, &Edits::default(), format!("{{{NEXT}}}")).1, "{}");
}

#[test]
fn a_reply_that_breaks_off_in_its_link_does_not_show_it() {
    assert_eq!(meter(Shape::Pages, &linked(), r#"{"a":1,"next":"https://upstream.exam"#).1, r#"{"a":1"#);
}

#[test]
fn the_url_of_a_new_job_is_the_gateways() {
    let reply = r#"{"success":true,"id":"j","url":"https://upstream.example/v2/crawl/j","threadId":"t"}"#;
    let (reading, output) = meter(Shape::JobStart, &linked(), reply);
    assert_eq!(parse(&output), json!({"success": true, "id": "j", "url": LINK, "threadId": "t"}));
    assert_eq!((reading.id.as_deref(), reading.thread_id.as_deref()), (Some("j"), Some("t")));
}

#[test]
fn a_cut_pdf_gets_one_warning_wherever_its_own_stood() {
    let metadata = r#""metadata":{"numPages":6,"totalPages":40}"#;
    let notice = "firegate read only the first 6 of 40 pages to fit this key's budget. \
                  To get more, set maxPages yourself: parsers: [{type: 'pdf', maxPages: 40}].";
    let long = "a".repeat(MAX_TOKEN);
    for (members, own) in [
        (metadata.to_string(), String::new()),
        (format!(r#""warning":null,{metadata}"#), String::new()),
        (format!(r#""warning":"Slow \ud83d.",{metadata}"#), r"Slow \ud83d. ".into()),
        (format!(r#"{metadata},"warning":"Slow.""#), "Slow. ".into()),
        (format!(r#"{metadata},"warning":"{long}""#), format!("{long} ")),
    ] {
        let output = meter(Shape::Document, &pdf_cap(), format!(r#"{{"data":{{{members}}}}}"#)).1;
        assert_eq!(output, format!(r#"{{"data":{{{metadata},"warning":"{own}{notice}"}}}}"#));
    }
}

#[test]
fn a_warning_too_long_to_move_is_left_alone() {
    let reply = json!({"data": {"warning": "a".repeat(MAX_TOKEN), "metadata": {"numPages": 6, "totalPages": 40}}});
    assert_eq!(meter(Shape::Document, &pdf_cap(), reply.to_string()).1, reply.to_string());
}

#[test]
fn only_documents_cut_at_our_cap_are_marked() {
    let pdf = |read, all| json!({"metadata": {"numPages": read, "totalPages": all}});
    let documents = json!([pdf(6, 7), {}, pdf(6, 6), pdf(3, 9), pdf(6, 90)]);
    for (shape, reply, path, marked) in [
        (Shape::Pages, json!({"data": documents}), "/data", [true, false, false, false, true]),
        (Shape::Search, json!({"data": {"news": documents}}), "/data/news", [true, false, false, false, true]),
        (Shape::Task, json!({"data": documents}), "/data", [false; 5]),
    ] {
        let output = parse(&meter(shape, &pdf_cap(), reply.to_string()).1);
        let documents = output.pointer(path).unwrap().as_array().unwrap();
        assert_eq!(documents.iter().map(|document| document["warning"].is_string()).collect::<Vec<_>>(), marked);
    }
}

#[test]
fn a_filled_limit_is_named_once_it_is_reached() {
    let edits = Edits { filled_limit: Some(2), ..linked() };
    for (shape, reply, reached) in [
        (Shape::Pages, r#"{"completed":2,"data":[]}"#, true),
        (Shape::Pages, r#"{"completed":1,"data":[1,2]}"#, false),
        (Shape::Map, r#"{"links":[1,2]}"#, true),
        (Shape::Map, r#"{"links":[1]}"#, false),
        (Shape::Search, r#"{"data":{"web":[1],"news":[1,2]}}"#, true),
        (Shape::Search, r#"{"data":{"web":[1],"news":[1]}}"#, false),
    ] {
        assert_eq!(meter(shape, &edits, reply).1.contains(r#","warning":"firegate set limit to 2 "#), reached);
    }
}

#[test]
fn a_skipped_sitemap_joins_the_replys_own_warning() {
    let edits = Edits { skipped_sitemap: true, ..linked() };
    let output = meter(Shape::Pages, &edits, r#"{"warning":"Few results.","data":[]}"#).1;
    assert!(output.starts_with(r#"{"data":[],"warning":"Few results. firegate skipped the sitemap"#), "{output}");
}

#[test]
fn long_gaps_and_keys_are_not_held() {
    let gap = " ".repeat(3 * MAX_TOKEN);
    let key = "k".repeat(3 * MAX_TOKEN);
    let reply = format!(r#"{{"a":1,{gap}"b":2,{gap}{NEXT},"{key}":3,"warning"{gap}:"w","c":4,{gap}"next"{gap}:0}}"#);
    for size in [1, 1000, reply.len()] {
        let (_, output) =
            run(Shape::Pages, &Edits { filled_limit: Some(1), ..linked() }, reply.as_bytes().chunks(size));
        let output: Value = serde_json::from_slice(&output).unwrap();
        assert_eq!(output, json!({"a": 1, "b": 2, &key: 3, "warning": "w", "c": 4}));
    }
}
