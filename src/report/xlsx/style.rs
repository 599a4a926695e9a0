//! The look of cells.

use rust_xlsxwriter::{Color, Format, FormatAlign, FormatBorder};

use super::value::Shape;

const FONT: &str = "Arial";
pub const FONT_SIZE: f64 = 10.0;
const INK: Color = Color::RGB(0x1F2937);
const MUTED: Color = Color::RGB(0x5F6B7A);
const RULE: Color = Color::RGB(0xDDE2E8);
const NAVY: Color = Color::RGB(0x1E3A5F);
const GOOD: Color = Color::RGB(0x17663A);
pub const BAD: Color = Color::RGB(0xB42318);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Style {
    Title,
    Section,
    Caption,
    Note,
    Warning,
    PassBanner,
    FailBanner,
    Fact,
    /// Of a table on a page.
    Heading,
    Body,
    Part,
    Split,
    Total,
    Pass,
    Fail,
    /// Of a list.
    ListHeading,
    Item,
    Differing,
    /// What people fill in.
    InputHeading,
    Input,
}

impl Style {
    pub fn font_size(self) -> f64 {
        match self {
            Style::Title => 18.0,
            Style::Section | Style::PassBanner | Style::FailBanner => 13.0,
            _ => FONT_SIZE,
        }
    }

    /// The space above and below the text together, in points.
    pub fn padding(self) -> f64 {
        match self {
            Style::PassBanner | Style::FailBanner => 18.0,
            Style::Section | Style::Caption => 9.0,
            Style::Fact | Style::Note => 3.0,
            _ => 6.0,
        }
    }

    pub fn format(self, shape: &Shape) -> Format {
        let plain = Format::new().set_font_name(FONT).set_font_size(self.font_size()).set_font_color(INK);
        let plain = plain.set_align(FormatAlign::VerticalCenter);
        let wrapped = plain.clone().set_text_wrap();
        let ruled = |format: Format| format.set_border_bottom(FormatBorder::Thin).set_border_bottom_color(RULE);
        let divided = |format: Format| {
            format.set_align(FormatAlign::Top).set_border_right(FormatBorder::Thin).set_border_right_color(RULE)
        };
        let strong = |color: Color| wrapped.clone().set_bold().set_font_color(color);
        let format = match self {
            Style::Title | Style::Section => strong(NAVY),
            Style::Caption => strong(INK),
            Style::Note => wrapped.set_font_color(MUTED),
            Style::Warning => strong(Color::RGB(0x93500B)),
            Style::PassBanner => strong(GOOD).set_background_color(0xE6F4EA),
            Style::FailBanner => strong(BAD).set_background_color(0xFDECEA),
            Style::Fact => wrapped,
            Style::Heading => strong(NAVY).set_background_color(0xEAEFF5),
            Style::Body | Style::Part => ruled(wrapped),
            Style::Split => ruled(wrapped).set_font_color(MUTED).set_italic(),
            Style::Total => ruled(strong(INK)).set_background_color(0xF6F8FA),
            Style::Pass => ruled(strong(GOOD)),
            Style::Fail => ruled(strong(BAD)),
            Style::ListHeading => divided(strong(Color::White).set_background_color(NAVY)),
            Style::Item => ruled(plain),
            Style::Differing => ruled(plain).set_font_color(BAD).set_background_color(0xFDECEA),
            Style::InputHeading => divided(strong(INK).set_background_color(0xF7DC8B)),
            Style::Input => plain.set_background_color(0xFFFBEB).set_border(FormatBorder::Thin).set_border_color(RULE),
        };
        let indent = match self {
            Style::Part => 2,
            Style::Split => 4,
            _ => 1,
        };
        match shape {
            Shape::Text => format.set_align(FormatAlign::Left).set_indent(indent),
            Shape::Guarded => format.set_align(FormatAlign::Left).set_indent(indent).set_quote_prefix(),
            Shape::Figure => format.set_align(FormatAlign::Right).set_quote_prefix(),
            _ => format.set_align(FormatAlign::Right).set_num_format(shape.pattern()),
        }
    }
}
