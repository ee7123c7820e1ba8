//! What the tests send.

use interlingua::Attachment;
use serde_json::{Value, json};

pub const IMAGE_COLOUR: &str = "orange";
pub const WORD: &str = "marigold";
/// About 6,000 tokens, which is past every vendor's shortest cached prefix.
const LONG_LINES: usize = 450;
const LONGEST_QUOTE: usize = 80;

/// The schema of an object whose one member has one of two values, which every dialect takes as it is.
pub fn choice(member: &str, values: [&str; 2]) -> Value {
    json!({
        "type": "object",
        "properties": {member: {"type": "string", "enum": values}},
        "required": [member],
        "additionalProperties": false,
    })
}

pub fn image() -> Attachment {
    Attachment::bytes("image/png", include_bytes!("orange.png"))
}

/// A PDF of one page with one word.
pub fn document() -> Attachment {
    let text = format!("BT /F 36 Tf 40 80 Td ({WORD}) Tj ET");
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 200]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>",
        &format!("<</Length {}>>\nstream\n{text}\nendstream", text.len()),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ];
    let (mut pdf, mut index) = ("%PDF-1.4\n".to_owned(), String::new());
    for (number, object) in (1..).zip(objects) {
        index += &format!("{:010} 00000 n \n", pdf.len());
        pdf += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let (start, size) = (pdf.len(), objects.len() + 1);
    pdf += &format!("xref\n0 {size}\n0000000000 65535 f \n{index}");
    pdf += &format!("trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{start}\n%%EOF\n");
    Attachment::bytes("application/pdf", pdf).named("word.pdf")
}

pub fn long_text() -> String {
    (0..LONG_LINES)
        .map(|shelf| format!("Shelf {shelf} of the archive holds old maps and letters.\n"))
        .collect()
}

/// The start of something that a model wrote.
pub fn quote(text: &str) -> String {
    let (text, end) = (text.trim(), text.trim().floor_char_boundary(LONGEST_QUOTE));
    format!("`{}{}`", &text[..end], if end < text.len() { "…" } else { "" })
}
