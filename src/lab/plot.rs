//! Line charts as SVG.

use plotters::prelude::*;

use crate::error::{Error, Result};
use crate::file::FileKind;

pub const FILE: FileKind = FileKind { name: "a plot in SVG", starts: |start| start.starts_with(b"<svg ") };

const PANEL_PIXELS: (u32, u32) = (860, 320);

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    BLACK,
];

#[derive(Clone, Debug, Default)]
pub struct Panel {
    pub title: String,
    /// What the horizontal and vertical axes measure.
    pub axes: [String; 2],
    pub logarithmic: bool,
    pub lines: Vec<(String, Vec<(f64, f64)>)>,
    /// For the first lines, the low and high ends of a band round each.
    pub intervals: Vec<Vec<(f64, [f64; 2])>>,
    /// Whether both axes run from 0 to 1.
    pub shares: bool,
}

pub fn svg(panels: &[Panel]) -> Result<String> {
    let mut text = String::new();
    let page =
        SVGBackend::with_string(&mut text, (PANEL_PIXELS.0, PANEL_PIXELS.1 * panels.len() as u32)).into_drawing_area();
    let drawn = page.fill(&WHITE).and_then(|()| {
        panels.iter().zip(page.split_evenly((panels.len(), 1))).try_for_each(|(panel, area)| draw(panel, &area))?;
        page.present()
    });
    drop(page);
    drawn.map_err(|cause| Error::Invalid(format!("the plot could not be drawn: {cause}")))?;
    Ok(text)
}

fn draw(
    panel: &Panel,
    area: &DrawingArea<SVGBackend, plotters::coord::Shift>,
) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
    let place = |value: f64| if panel.logarithmic { value.log2() } else { value };
    let label = |&position: &f64| match if panel.logarithmic { position.exp2() } else { position } {
        value if value >= 10.0 => format!("{value:.0}"),
        value => format!("{}", (value * 100.0).round() / 100.0),
    };
    let range = |pick: fn(&(f64, f64)) -> f64, headroom: f64| {
        let values = panel.lines.iter().flat_map(|(_, points)| points).map(|point| place(pick(point)));
        let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        let span = if high > low { high - low } else { 1.0 };
        if panel.shares {
            0.0..1.005
        } else if low > high {
            0.0..1.0
        } else {
            low - 0.02 * span..low + (1.02 + headroom) * span
        }
    };
    let mut chart = ChartBuilder::on(area)
        .caption(&panel.title, ("sans-serif", 18))
        .margin(14)
        .x_label_area_size(40)
        .y_label_area_size(56)
        .build_cartesian_2d(range(|point| point.0, 0.0), range(|point| point.1, 0.3))?;
    let mut mesh = chart.configure_mesh();
    mesh.x_desc(&panel.axes[0]).y_desc(&panel.axes[1]).label_style(("sans-serif", 14)).y_labels(7);
    mesh.max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .x_label_formatter(&label)
        .y_label_formatter(&label)
        .draw()?;
    for (interval, colour) in panel.intervals.iter().zip(COLOURS.iter().cycle()) {
        let edge = |end: usize| interval.iter().map(move |&(x, ends)| (place(x), place(ends[end])));
        chart.draw_series([Polygon::new(edge(0).chain(edge(1).rev()).collect::<Vec<_>>(), colour.mix(0.14))])?;
    }
    for ((name, points), colour) in panel.lines.iter().zip(COLOURS.iter().cycle()) {
        let style = colour.stroke_width(2);
        let line = LineSeries::new(points.iter().map(|&(x, y)| (place(x), place(y))), style);
        let line = line.point_size(if points.len() < 20 && !panel.shares { 3 } else { 0 });
        chart.draw_series(line)?.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(if panel.shares { SeriesLabelPosition::LowerLeft } else { SeriesLabelPosition::UpperLeft })
        .label_font(("sans-serif", 14))
        .background_style(WHITE.mix(0.85))
        .draw()
}
