//! The `simulate` command.

use std::path::PathBuf;

use crate::lab::plot::{self, Panel};
use crate::lab::simulate::{Generator, Method, Percentage, Row, SECTION, STEPS, Simulation, simulate};
use anyhow::Result;

use super::files::Output;
use super::show::{self, print, table};

/// The filter that Figure 2 follows.
const FIGURE: Method = Method::Particle { particles: 150, birth_and_death: true };

#[derive(clap::Args)]
#[command(after_help = "Example:\n  overhear simulate --generator clustered --plot figure2.svg")]
pub struct Arguments {
    /// How the random sources are drawn
    #[arg(long, value_enum, value_delimiter = ',', default_value = "scattered,clustered")]
    generator: Vec<Generator>,
    /// Monte Carlo runs
    #[arg(long, value_name = "N", default_value_t = 100)]
    runs: usize,
    /// Decides every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Draw Figure 2 to this file
    #[arg(long, value_name = "SVG")]
    plot: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let plot = arguments.plot.as_deref().map(|path| Output::create(path, plot::FILE, [])).transpose()?;
    let results = arguments.generator.iter().map(|&generator| simulate(generator, arguments.runs, arguments.seed));
    let results = results.collect::<Result<Vec<_>, _>>()?;
    if let Some(file) = plot {
        file.write(plot::svg(&results.iter().flat_map(panels).collect::<Vec<_>>())?.as_bytes())?;
    }
    if arguments.json {
        return show::json(&results);
    }
    for result in &results {
        let (generator, runs) = (result.generator, arguments.runs);
        let (counts, classes) =
            (percentages(result, |row| row.right_count), percentages(result, |row| row.right_classes));
        print(format_args!("{generator:?} sources, {runs} runs: mean (standard deviation) in percent\n"))?;
        print(format_args!("Table 1: the right number of sources\n{counts}\n"))?;
        print(format_args!("Table 2: the right classes, given that\n{classes}\n"))?;
        print(format_args!("Figure 2, with 150 particles\n{}\n", figure(result)))?;
    }
    Ok(print(
        "The paper does not say how its sources were drawn, and both tables depend on that: where sums of different\nsources coincide, even the exact filter cannot tell them apart.",
    )?)
}

fn percentages(result: &Simulation, pick: fn(&Row) -> Percentage) -> String {
    let cells = |row: &Row| {
        let Percentage { mean, deviation, published } = pick(row);
        [format!("{mean:.1} ({deviation:.1})"), published.map(|mean| format!("{mean:.1}")).unwrap_or_default()]
    };
    let line = |rows: &[Row]| {
        let ([with, published_with], [without, published_without]) =
            (cells(&rows[0]), rows.get(1).map(cells).unwrap_or_default());
        let name = if let Method::Particle { particles, .. } = rows[0].method {
            particles.to_string()
        } else {
            "exact".into()
        };
        [name, with, published_with, without, published_without]
    };
    table(["particles", "birth and death", "published", "neither", "published"], result.rows.chunks(2).map(line))
}

fn row_of(result: &Simulation, method: Method) -> &Row {
    result.rows.iter().find(|row| row.method == method).expect("every simulation has this filter")
}

fn figure(result: &Simulation) -> String {
    let row = row_of(result, FIGURE);
    let digits = |counts: &[usize]| counts[..6 * SECTION].iter().map(usize::to_string).collect::<String>();
    let after_jump =
        |steps: usize| row.mean_error.iter().skip(steps).step_by(SECTION).sum::<f64>() / (STEPS / SECTION) as f64;
    let errors: Vec<String> = (0..SECTION).map(|steps| format!("{:.2}", after_jump(steps))).collect();
    let (truth, found) = (digits(&result.first_run), digits(&row.first_run));
    format!(
        "true count   {truth}...\nfound count  {found}...\nmean error in the steps after a jump: {}",
        errors.join(" ")
    )
}

fn panels(result: &Simulation) -> [Panel; 2] {
    let stairs = |counts: &[usize], lift: f64| -> Vec<(f64, f64)> {
        (0..2 * counts.len()).map(|half| (half.div_ceil(2) as f64, counts[half / 2] as f64 + lift)).collect()
    };
    let errors = |method: Method| {
        row_of(result, method).mean_error.iter().enumerate().map(|(step, &error)| (step as f64, error)).collect()
    };
    let panel = |title: &str, y: &str, lines| Panel {
        title: format!("{:?} sources: {title}", result.generator),
        axes: ["time step".into(), y.into()],
        lines,
        ..Panel::default()
    };
    let counts = vec![
        ("truth".into(), stairs(&result.first_run, 0.0)),
        ("150 particles".into(), stairs(&row_of(result, FIGURE).first_run, 0.06)),
    ];
    let errors = vec![("exact filter".into(), errors(Method::Exact)), ("150 particles".into(), errors(FIGURE))];
    [panel("the first run", "sources", counts), panel("the mean of all runs", "error of the count", errors)]
}
