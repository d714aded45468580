//! Listing what there is to learn from clip folders, labelled recordings and verdict tables, in any mix.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::listing::{Listing, Role, Unlabelled, messages};
use crate::audio::{self, Recording};
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::events::{Event, Names, Table, UNKNOWN, UNNAMED, Verdict, check_spelling, is_reviewed_mark, read_table_by};

/// What the tables say of one recording.
#[derive(Default)]
struct Known<'a> {
    /// Every event up to the mark, if a table without verdicts names it.
    labels: Option<Vec<&'a Event>>,
    /// A later verdict on an event replaces an earlier one.
    verdicts: BTreeMap<(i64, i64, &'a str), (&'a Event, &'a Verdict)>,
    mark: Option<f64>,
}

impl Listing {
    /// A folder of recordings, and a table that gives every event of every class in those that it names.
    /// A row with a file name and no event says that the recording holds none.
    pub fn from_labels(folder: &Path, labels: &Path, unlabelled: Unlabelled) -> Result<Self> {
        Self::from_inputs(&[folder.into()], &[labels.into()], None, unlabelled)
    }

    /// Folders of recordings that the tables of `labels` or of verdicts name, and folders of clips. `column` names the
    /// column of labels in tables that have no verdicts.
    pub fn from_inputs(
        inputs: &[PathBuf],
        labels: &[PathBuf],
        column: Option<&str>,
        unlabelled: Unlabelled,
    ) -> Result<Self> {
        let read = |path: &PathBuf| {
            let is_verdicts = |table: &Table| table.values().flatten().any(|event| event.review.is_some());
            column
                .and_then(|_| read_table_by(path, None).ok().filter(is_verdicts))
                .map_or_else(|| read_table_by(path, column), Ok)
        };
        let (tables, mut passed_over) = (labels.iter().map(read).collect::<Result<Vec<_>>>()?, Vec::new());
        let searched =
            inputs.iter().filter(|_| !labels.is_empty()).map(|input| audio::find(&[input], &mut passed_over));
        let files = searched.collect::<Result<Vec<_>>>()?;
        let (mut known, mut fully_labelled) = (BTreeMap::<PathBuf, Known>::new(), BTreeSet::new());
        for (path, table) in labels.iter().zip(&tables) {
            let rows = || table.values().flatten();
            if rows().next().is_some() && rows().all(|event| event.label == UNNAMED && event.review.is_none()) {
                return Err(Error::content(path, "none of its events has a label"));
            }
            for ((name, rows), file) in table.iter().zip(locate(table, path, inputs, &files)?) {
                let one = known.entry(absolute(&file)).or_default();
                one.add(name, rows).map_err(|problem| Error::content(path, problem))?;
                fully_labelled.extend(one.labels.is_some().then(|| absolute(&file)));
            }
        }
        let classes: BTreeSet<&str> = known.values().flat_map(Known::events).map(|(class, _)| class).collect();
        let (mut listing, mut recordings) = (Self::default(), BTreeMap::new());
        for (at, input) in inputs.iter().enumerate() {
            let own = files.get(at).map_or(&[][..], Vec::as_slice);
            let is_named = own.iter().any(|file| known.contains_key(&absolute(&file.path)));
            if labels.is_empty() || (!is_named && inputs.len() > 1 && are_clips(input, own, &classes)) {
                listing.extend(Self::from_folders(input)?);
                continue;
            }
            // Verdicts say nothing of the recordings beside theirs.
            let is_labelled = !is_named || own.iter().any(|file| fully_labelled.contains(&absolute(&file.path)));
            for file in own {
                let next = recordings.len();
                recordings.entry(absolute(&file.path)).or_insert((
                    next,
                    &file.path,
                    is_labelled && unlabelled == Unlabelled::Empty,
                ));
            }
        }
        classes.into_iter().for_each(|class| _ = listing.class(class));
        let rejected: Vec<String> =
            known.values().flat_map(|one| one.verdicts.keys().map(|key| key.2.to_owned())).collect();
        check_spelling(listing.classes.iter().chain(&rejected)).map_err(Error::Invalid)?;
        let unnamed =
            known.values().flat_map(|one| one.labels.iter().flatten()).filter(|event| event.label == UNNAMED).count();
        let mut recordings = Vec::from_iter(recordings);
        recordings.sort_by_key(|(_, (position, ..))| *position);
        let (listed, mut roles) = (recordings.len(), Vec::new());
        for (key, (_, path, is_empty)) in recordings {
            let mut one = known.remove(&key).unwrap_or_default();
            one.labels = one.labels.or(is_empty.then(Vec::new));
            roles.extend(one.role(&listing.classes).map(|role| (path.clone(), role)));
        }
        let (skipped, warnings) =
            (listed - roles.len(), messages(&passed_over).filter(|text| !listing.warnings.contains(text)).collect());
        listing.extend(Self { skipped, unnamed, warnings, ..Self::new(listing.classes.clone(), roles) });
        listing.check().map(|()| listing)
    }
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}

/// The file of each recording in a table: in the input that fits all its names best, or else in any.
fn locate(table: &Table, path: &Path, inputs: &[PathBuf], files: &[Vec<Recording>]) -> Result<Vec<PathBuf>> {
    let within = |recordings: &[Recording]| -> Result<Vec<Recording>> {
        let names = Names::new(recordings.iter().map(|recording| recording.name.as_str()));
        let find = |name: &String| {
            let places = || Vec::from_iter(inputs.iter().map(|input| input.display().to_string())).join(" or ");
            let absent = || Error::content(path, format!("it names {name:?}, which is not in {}", places()));
            names
                .find(name)
                .map_err(|problem| Error::content(path, problem))?
                .map(|at| recordings[at].clone())
                .ok_or_else(absent)
        };
        table.keys().map(find).collect()
    };
    let fit = |(input, own): (&PathBuf, &Vec<Recording>)| {
        let found = within(own).ok()?;
        let exact = found.iter().zip(table.keys()).filter(|(recording, name)| recording.name == **name).count();
        Some(((exact, input.file_name() == path.file_stem()), found))
    };
    let mut fits: Vec<_> = inputs.iter().zip(files).filter_map(fit).collect();
    fits.sort_by_key(|fit| fit.0);
    let found = match fits.pop() {
        Some((best, found)) if fits.last().is_none_or(|next| next.0 < best) => found,
        _ => within(&audio::find(inputs, &mut Vec::new())?)?,
    };
    Ok(found.into_iter().map(|recording| recording.path).collect())
}

/// Whether an input that no table names has class folders, rather than being a card that is not yet reviewed.
fn are_clips(input: &Path, files: &[Recording], classes: &BTreeSet<&str>) -> bool {
    let folders: Option<BTreeSet<&str>> = files.iter().map(|file| Some(file.name.split_once('/')?.0)).collect();
    let is_recorders = |file: &Recording| Clock::from_name(file.name.rsplit('/').next().unwrap_or_default()).is_some();
    let is_class = |folder: &&str| classes.contains(folder) || audio::is_background_folder(folder);
    input.is_dir() && folders.is_some_and(|folders| folders.iter().any(is_class) || !files.iter().all(is_recorders))
}

fn is_class(label: &str) -> bool {
    ![UNNAMED, UNKNOWN].contains(&label) && !audio::is_background(label)
}

impl<'a> Known<'a> {
    fn add(&mut self, name: &str, rows: &'a [Event]) -> Result<(), String> {
        if rows.iter().all(|event| event.review.is_none()) {
            self.labels.get_or_insert_default();
        }
        for event @ Event { label, onset, offset, .. } in rows {
            let class = event.verdict().map_or(Some(label.as_str()), |verdict| verdict.class(label));
            if is_reviewed_mark(label) {
                self.mark = Some(self.mark.map_or(*offset, |mark| mark.max(*offset)));
            } else if onset == offset && class.is_some_and(is_class) {
                return Err(format!(
                    "the label {label:?} at {onset} s in {name:?} has no length: give it a start and an end"
                ));
            } else if let Some(verdict) = event.verdict() {
                if *verdict != Verdict::Pending || !self.verdicts.contains_key(&event.key()) {
                    self.verdicts.insert(event.key(), (event, verdict));
                }
            } else {
                self.labels.get_or_insert_default().push(event);
            }
        }
        Ok(())
    }

    /// The class of each true event. A verdict on a label replaces it, and one that repeats a label adds nothing.
    fn events(&self) -> Vec<(&'a str, &'a Event)> {
        let stands = |event: &&&Event| !self.verdicts.get(&event.key()).is_some_and(|(_, verdict)| verdict.rejects());
        let labels: Vec<_> =
            self.labels.iter().flatten().filter(stands).map(|event| (event.label.as_str(), *event)).collect();
        let is_new = |(class, event): &(&str, &Event)| {
            !labels.iter().any(|(own, label)| own == class && label.onset < event.offset && event.onset < label.offset)
        };
        let confirmed =
            self.verdicts.values().filter_map(|&(event, verdict)| Some((verdict.class(&event.label)?, event)));
        labels.iter().copied().chain(confirmed.filter(is_new)).filter(|(class, _)| is_class(class)).collect()
    }

    /// Absent where nothing is known.
    fn role(&self, classes: &[String]) -> Option<Role> {
        let number = |class: &str| classes.iter().position(|known| known == class);
        let known =
            self.events().into_iter().filter_map(|(class, event)| Some((number(class)?, event.onset, event.offset)));
        let events: Vec<_> = known.collect();
        if self.labels.is_some() && self.mark.is_none() {
            return Some(Role::Recording(events));
        }
        let (mut absent, mut from, mark) = (Vec::new(), 0f64, self.mark.unwrap_or(0.0));
        for (event, verdict) in self.verdicts.values() {
            if let Some(class) = number(&event.label).filter(|_| verdict.rejects()) {
                absent.push((Some(class), event.onset, event.offset));
            } else if matches!(verdict, Verdict::Pending | Verdict::Unsure) {
                // An undecided event is a hole in what lies before the mark.
                absent.extend((from < event.onset.min(mark)).then_some((None, from, event.onset.min(mark))));
                from = from.max(event.offset);
            }
        }
        absent.extend((from < mark).then_some((None, from, mark)));
        (!events.is_empty() || !absent.is_empty()).then_some(Role::Reviewed { events, absent })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Each entry's file and role, for some files, inputs and tables.
    fn listed(files: &str, inputs: &str, tables: &[(&str, &str)], unlabelled: Unlabelled) -> Result<Vec<String>> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files.split(' ').map(|name| (name, "")).chain(tables.iter().copied()) {
            fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
            fs::write(folder.path().join(name), text).unwrap();
        }
        let inputs: Vec<_> = inputs.split(' ').map(|name| folder.path().join(name)).collect();
        let labels: Vec<_> = tables.iter().map(|(name, _)| folder.path().join(name)).collect();
        let listing = Listing::from_inputs(&inputs, &labels, None, unlabelled)?;
        let entries = listing
            .entries
            .iter()
            .map(|entry| format!("{} {:?}", audio::tail(entry.input.path().unwrap(), 2), entry.role));
        Ok([listing.classes.join(" ")].into_iter().chain(entries).collect())
    }

    const VERDICTS: &str = "filename,onset,offset,event_label,verdict
b.wav,1,2,dog,right\nb.wav,3,4,dog,wrong\nb.wav,5,6,dog,fox\nb.wav,7,8,owl,unsure\nb.wav,8,9,(unknown),right
c.wav,1,2,dog,\n";

    #[test]
    fn a_verdict_teaches_its_own_stretch_beside_clips_and_labels() {
        let files = "clips/owl/1.wav old/a.wav old/z.wav new/b.wav new/c.wav new/d.wav later/north/20260504_043000.wav";
        let tables = [("old.csv", "filename,onset,offset,event_label\na.wav,1,2,dog\n"), ("verdicts.csv", VERDICTS)];
        let wanted = [
            "owl dog fox",
            "owl/1.wav Clip(Some(0))",
            "old/a.wav Recording([(1, 1.0, 2.0)])",
            "new/b.wav Reviewed { events: [(1, 1.0, 2.0), (2, 5.0, 6.0)], absent: [(Some(1), 3.0, 4.0), (Some(1), 5.0, 6.0)] }",
        ];
        assert_eq!(listed(files, "clips old new later", &tables, Unlabelled::Skip).unwrap(), wanted);
        let empty = listed(files, "old new", &tables, Unlabelled::Empty).unwrap();
        assert!(empty.len() == 4 && empty[2] == "old/z.wav Recording([])", "{empty:?}");
        let refusal = listed(files, "clips old", &tables, Unlabelled::Skip).unwrap_err().to_string();
        assert!(refusal.contains("it names \"b.wav\""), "{refusal}");
    }

    #[test]
    fn labels_stop_at_their_mark_and_later_verdicts_win() {
        let header = "filename,onset,offset,event_label,verdict\n";
        let (first, second) = (
            format!("{header}a.wav,20,21,dog,right\na.wav,4,5,dog,unsure\n"),
            format!("{header}a.wav,20,21,dog,wrong\n"),
        );
        let tables = [("a.txt", "1\t2\tdog\n10\t10\treviewed up to here\n"), ("1.csv", &first), ("2.csv", &second)];
        let role = "Reviewed { events: [(0, 1.0, 2.0)], absent: [(None, 0.0, 4.0), (Some(0), 20.0, 21.0), (None, 5.0, 10.0)] }";
        assert_eq!(
            listed("card/a.wav", "card", &tables, Unlabelled::Skip).unwrap(),
            ["dog".into(), format!("card/a.wav {role}")]
        );
    }

    #[test]
    fn cards_with_the_same_names_are_told_apart_or_refused() {
        let table = "filename,onset,offset,event_label\na.wav,1,2,dog\n";
        let listed = |name: &str| listed("north/a.wav south/a.wav", "north south", &[(name, table)], Unlabelled::Skip);
        assert!(listed("south.csv").unwrap()[1].starts_with("south/a.wav"));
        assert!(listed("labels.csv").unwrap_err().to_string().contains("could be"));
    }
}
