//! Bar charts in SVG. Widths are in percent, so that text keeps its size on any screen.

use tollgate_core::time::Period;

use super::escaped;
use crate::replay::{
    figures::{count, date},
    peaks::PeakDistribution,
    tables::limit,
    tally::Timeline,
};

const TOP: f64 = 20.0;
const FLOOR: f64 = 150.0;

pub fn timeline(Timeline { start_ms, step_ms, allowed, refused }: &Timeline) -> String {
    let steps = || allowed.iter().zip(refused);
    let Some(highest) = steps().map(|(allowed, refused)| allowed + refused).max() else {
        return String::new();
    };
    let height = |requests: u64| height(requests as f64 / highest as f64);
    let width = 100.0 / allowed.len() as f64;
    let mut marks = format!("<line class=\"grid\" x2=\"100%\" y1=\"{TOP}\" y2=\"{TOP}\"/>");
    for ((allowed, refused), index) in steps().zip(0..) {
        let (left, low, high) = (index as f64 * width, height(*allowed), height(*refused));
        marks += &format!(
            "<g><title>{}: {} allowed, {} refused</title>{}{}</g>",
            date(start_ms + index * step_ms),
            count(*allowed),
            count(*refused),
            bar("allowed", left, width, FLOOR, low),
            bar("refused", left, width, FLOOR - low, high),
        );
    }
    let minute = |time| date(time)[..if *step_ms < 60_000 { 19 } else { 16 }].replace('T', " ");
    marks += &label(0.0, TOP - 6.0, "start", &count(highest));
    marks += &label(0.0, FLOOR + 16.0, "start", &minute(*start_ms));
    marks += &label(
        100.0,
        FLOOR + 16.0,
        "end",
        &(minute(start_ms + step_ms * allowed.len() as u64) + " UTC"),
    );
    figure(&format!("Requests, in steps of {}", Period(*step_ms)), ["allowed", "refused"], &marks)
}

pub fn peaks(rule: &str, distribution: &PeakDistribution) -> String {
    let most = distribution.histogram.iter().map(|band| band.clients).max().unwrap_or(1);
    let width = 100.0 / distribution.histogram.len() as f64;
    let mut marks = String::new();
    for (index, band) in distribution.histogram.iter().enumerate() {
        // On a linear scale, the few clients that matter most would not show.
        let height = height((band.clients as f64).ln_1p() / (most as f64).ln_1p());
        let (left, is_over) = (index as f64 * width, band.to > distribution.capacity.into());
        marks += &format!(
            "<g><title>Clients with a peak of {} to {}: {}</title>{}</g>",
            count(band.from),
            count(band.to),
            count(band.clients as u64),
            bar(if is_over { "refused" } else { "allowed" }, left, width, FLOOR, height),
        );
        let middle = left + width / 2.0;
        if band.clients > 0 {
            marks += &label(middle, FLOOR - height - 5.0, "middle", &short(band.clients as u64));
        }
        marks += &label(middle, FLOOR + 16.0, "middle", &short(band.to));
    }
    marks += &label(50.0, FLOOR + 32.0, "middle", "Clients (log scale) by peak, up to each figure");
    figure(&format!("{rule}, {}", limit(distribution)), ["spared", "over"], &marks)
}

/// Anything above zero can be seen.
fn height(share: f64) -> f64 {
    if share > 0.0 { (share * (FLOOR - TOP)).max(1.0) } else { 0.0 }
}

fn short(number: u64) -> String {
    let (unit, letter) = match number {
        ..1000 => return number.to_string(),
        1000..1_000_000 => (1e3, 'k'),
        _ => (1e6, 'M'),
    };
    let scaled = number as f64 / unit;
    let digits = format!("{scaled:.*}", usize::from(scaled < 10.0));
    format!("{}{letter}", digits.trim_end_matches(".0"))
}

fn bar(class: &str, left: f64, width: f64, floor: f64, height: f64) -> String {
    let (x, width, y) = (left + width * 0.08, width * 0.84, floor - height);
    format!(
        "<rect class=\"{class}\" x=\"{x:.2}%\" width=\"{width:.2}%\" y=\"{y:.1}\" height=\"{height:.1}\"/>"
    )
}

fn label(x: f64, y: f64, anchor: &str, text: &str) -> String {
    format!("<text x=\"{x:.2}%\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{text}</text>")
}

fn figure(title: &str, [allowed, refused]: [&str; 2], marks: &str) -> String {
    let title = escaped(title);
    format!(
        "<figure><figcaption><b>{title}</b><span class=\"allowed\">{allowed}</span>\
         <span class=\"refused\">{refused}</span></figcaption>\
         <svg role=\"img\" aria-label=\"{title}\" width=\"100%\" height=\"186\">{marks}\
         <line class=\"grid\" x2=\"100%\" y1=\"{FLOOR}\" y2=\"{FLOOR}\"/></svg></figure>\n"
    )
}
