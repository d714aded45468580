//! The library's enumerations as values of options.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::audio::Encoding;
use crate::lab::simulate::Generator;
use crate::output::{By, Format, Measure};
use crate::train::{Preset, Unlabelled};
use crate::{alarms, separate, words};

macro_rules! values {
    ($($type:ty { $($variant:ident $name:literal $help:literal)* })*) => {$(
        impl ValueEnum for $type {
            fn value_variants<'a>() -> &'a [Self] {
                &[$(Self::$variant),*]
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                Some(match self { $(Self::$variant => PossibleValue::new($name).help($help)),* })
            }
        }
    )*};
}

values! {
    Format {
        Tsv "tsv" "Events, tab-separated, as the DCASE challenges use"
        Csv "csv" "Events, comma-separated"
        Jsonl "jsonl" "A line of JSON for each event"
        Raven "raven" "A Raven selection table"
        Audacity "audacity" "An Audacity label track for each recording"
        Frames "frames" "A table for each recording, of every class's probability in every frame"
        Counts "counts" "The number of sources in every frame, its probability, and the classes"
        Html "html" "A self-contained report, with spectrograms and sound"
    }
    separate::Method {
        Combined "combined" "The engine's posterior, guided by the mask network if the model has one"
        Network "network" "The mask network alone, which is the fastest"
        Engine "engine" "The engine's posterior alone"
    }
    By {
        Site "site" "The recording's folder"
        Recording "recording" "The recording"
        Month "month" "The calendar month"
        Week "week" "The week, named by its Monday"
        Day "day" "The date on the recorder's clock"
        Night "night" "From noon to noon, named by its evening"
        Hour "hour" "The hour of the day, from 0 to 23"
    }
    Measure {
        Presence "presence" "1 where the class was found, and 0 where it was not"
        Events "events" "The number of events"
        Seconds "seconds" "Their length"
        Minutes "minutes" "The time recorded"
    }
    Encoding {
        U8 "u8" "Unsigned 8-bit"
        S16le "s16le" "Signed 16-bit, little-endian"
        S24le "s24le" "Signed 24-bit in three bytes, little-endian"
        S32le "s32le" "Signed 32-bit, little-endian"
        F32le "f32le" "32-bit float, little-endian"
    }
    Preset {
        Default "default" "The most accurate"
        Paper "paper" "Potamitis's method, as published"
    }
    Unlabelled {
        Skip "skip" "Not yet reviewed, so it is left out"
        Empty "empty" "Reviewed, and found to hold none of the classes"
    }
    alarms::Method {
        Sinusoids "sinusoids" "Tracks of spectral peaks, grouped and judged; it needs no model"
        Net "net" "A model from `overhear train`, on an `alarm` and a `background` folder"
        Combined "combined" "Both, since they fail in different places"
    }
    words::Method {
        Plain "plain" "Every cell is taken for the word's"
        MissingData "missing-data" "Cells near the noise floor are masked"
        Fragments "fragments" "The rest are also grouped into fragments, and the search decides whose each one is"
    }
    Generator {
        Scattered "scattered" "Means U(0, 100) and variances U(0.1, 1)"
        Clustered "clustered" "A centre U(0, 100) for each source, means within 2 of it, and deviations U(1, 2)"
    }
}
