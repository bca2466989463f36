//! One self-contained page. Nothing in a transcript can run, or load anything, when it is opened.

use html_escape::encode_text;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{Document, Part};

const STYLE: &str = include_str!("page.css");

pub fn render(document: &Document) -> String {
    let (title, subtitle) = (encode_text(&document.title), encode_text(&document.subtitle));
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>\n{STYLE}</style>\n<header><h1>{title}</h1><p>{subtitle}</p></header>\n"
    );
    page.extend(document.branch.iter().map(part));
    if !document.other_branches.is_empty() {
        page.push_str("<details class=\"others\"><summary>Other branches</summary>\n");
        page.extend(document.other_branches.iter().map(part));
        page.push_str("</details>\n");
    }
    page + "</html>\n"
}

fn part(part: &Part) -> String {
    match part {
        Part::Prompt(text) => format!("<section class=\"prompt\">{}</section>\n", encode_text(text)),
        Part::Answer(markdown) => format!("<section>{}</section>\n", inert_html(markdown)),
        Part::Aside { heading, text, is_error } => {
            let attributes = if *is_error { " class=\"error\" open" } else { "" };
            format!(
                "<details{attributes}><summary>{}</summary><pre>{}</pre></details>\n",
                encode_text(heading),
                encode_text(text)
            )
        }
    }
}

/// Markdown as HTML, in which raw HTML is text and an image is only a link.
fn inert_html(markdown: &str) -> String {
    let events =
        Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).map(|event| {
            match event {
                Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
                Event::Start(Tag::HtmlBlock) => Event::Html("<pre>".into()),
                Event::End(TagEnd::HtmlBlock) => Event::Html("</pre>".into()),
                Event::Start(
                    Tag::Link { link_type, dest_url, title, id }
                    | Tag::Image { link_type, dest_url, title, id },
                ) => {
                    let is_web = dest_url.starts_with("https://") || dest_url.starts_with("http://");
                    Event::Start(Tag::Link {
                        link_type,
                        dest_url: if is_web { dest_url } else { "#".into() },
                        title,
                        id,
                    })
                }
                Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
                other => other,
            }
        });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}
