//! What the meter should do, said over a parsed reply.

use serde_json::Value;

use super::{super::rewrite, *};

fn count(value: &Value) -> Option<u64> {
    value.as_f64().filter(|&number| (0.0..=1e12).contains(&number)).map(|number| number.ceil() as u64)
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| text.len() <= 256).map(String::from)
}

fn lists(shape: Shape, reply: &Value) -> Vec<&'static str> {
    let paths: &[&str] = match shape {
        Shape::Search => &["/data", "/data/web", "/data/news", "/data/images"],
        Shape::Map => &["/links"],
        Shape::Results if reply["results"].is_array() => &["/results"],
        Shape::Results | Shape::Pages => &["/data"],
        _ => &[],
    };
    paths.iter().copied().filter(|path| reply.pointer(path).is_some_and(Value::is_array)).collect()
}

fn lengths(shape: Shape, reply: &Value) -> impl Iterator<Item = u64> {
    lists(shape, reply).into_iter().map(|path| reply.pointer(path).unwrap().as_array().unwrap().len() as u64)
}

pub fn reading(shape: Shape, reply: &Value) -> Reading {
    let mut reading = Reading {
        whole: true,
        success: reply["success"].as_bool(),
        code: text(&reply["code"]),
        items: lengths(shape, reply).reduce(|sum, length| sum + length),
        ..Reading::default()
    };
    let (id, credits, status) = (text(&reply["id"]), count(&reply["creditsUsed"]), text(&reply["status"]));
    match shape {
        Shape::Document => {
            let metadata = &reply["data"]["metadata"];
            reading.credits = count(&metadata["creditsUsed"]).max(count(&reply["data"]["creditsCost"]));
            (reading.id, reading.target_status) = (text(&metadata["scrapeId"]), count(&metadata["statusCode"]));
        }
        Shape::Search => (reading.id, reading.credits) = (id, credits),
        Shape::Map => {
            let is_post = |link: &Value| link["description"] == generated::POST;
            reading.id = id;
            reading.media = reply["links"].as_array().is_some_and(|all| !all.is_empty() && all.iter().all(is_post));
        }
        Shape::JobStart => (reading.id, reading.thread_id) = (id, text(&reply["threadId"])),
        Shape::Pages => {
            (reading.status, reading.credits) = (status, credits);
            (reading.completed, reading.total) = (count(&reply["completed"]), count(&reply["total"]));
        }
        Shape::Task => {
            (reading.status, reading.thread_id) = (status, text(&reply["threadId"]));
            reading.credits = credits.max(count(&reply["creditsBilled"]));
        }
        Shape::Results | Shape::Opaque => {}
    }
    reading
}

fn warn(object: &mut Value, notice: Option<String>) {
    let Some(notice) = notice else { return };
    object["warning"] = match object["warning"].take() {
        Value::String(own) if !own.is_empty() => format!("{own} {notice}").into(),
        own @ (Value::Array(_) | Value::Object(_)) => own,
        _ => notice.into(),
    };
}

fn mark_pdf(document: &mut Value, edits: &Edits) {
    let metadata = &document["metadata"];
    let notice = rewrite::pdf_notice(edits, count(&metadata["numPages"]), count(&metadata["totalPages"]));
    warn(document, notice);
}

pub fn edited(shape: Shape, edits: &Edits, mut reply: Value) -> Value {
    let longest = lengths(shape, &reply).max();
    match (shape, reply.get_mut("data")) {
        (Shape::Document, Some(document)) => mark_pdf(document, edits),
        (Shape::Search | Shape::Pages, _) => {
            for path in lists(shape, &reply) {
                let documents = reply.pointer_mut(path).unwrap().as_array_mut().unwrap();
                documents.iter_mut().for_each(|document| mark_pdf(document, edits));
            }
        }
        _ => {}
    }
    if matches!(shape, Shape::Search | Shape::Map | Shape::Pages) {
        let found = if shape == Shape::Pages { count(&reply["completed"]) } else { longest };
        warn(&mut reply, rewrite::reply_notice(shape, edits, found));
    }
    if shape == Shape::JobStart && !reply["url"].is_null() {
        reply["url"] = LINK.into();
    }
    if shape == Shape::Pages
        && !reply["next"].is_null()
        && let Some(Value::String(next)) = reply.as_object_mut().unwrap().remove("next")
    {
        let query = if next == generated::NEXT { "?skip=2" } else { "" };
        if longest > Some(0) || (!query.is_empty() && edits.skip < 2) {
            reply["next"] = format!("{LINK}{query}").into();
        }
    }
    reply
}
