//! A site is a folder.

/// The site of each path: its folder, less what all the folders share, and less those that recorders make themselves.
pub fn sites(paths: impl Iterator<Item = impl AsRef<str>>) -> Vec<String> {
    let folders: Vec<Vec<String>> = paths.map(|path| folder(path.as_ref())).collect();
    let alike = |folder: &Vec<String>| folder.iter().zip(&folders[0]).take_while(|(a, b)| a == b).count();
    let shared = folders.iter().map(alike).min().unwrap_or(0);
    let site = |folder: &Vec<String>| match &folder[shared..] {
        [] => folder.last().map_or(".".into(), String::clone),
        own => own.join("/"),
    };
    folders.iter().map(site).collect()
}

fn folder(path: &str) -> Vec<String> {
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']).filter(|part| !["", "."].contains(part)) {
        if part != ".." || parts.pop().is_none() {
            parts.push(part.to_owned());
        }
    }
    parts.pop();
    while parts.len() > 1 && parts.last().is_some_and(|last| is_recorders(last)) {
        parts.pop();
    }
    parts
}

/// A Song Meter's `Data` or `Data2`, or an AudioMoth's folder for a day.
fn is_recorders(folder: &str) -> bool {
    let digits = folder.replace(['-', '_'], "");
    let is_day = digits.len() == 8 && digits.starts_with("20") && jiff::civil::Date::strptime("%Y%m%d", digits).is_ok();
    is_day || ["Data", "Data2"].contains(&folder)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_site_is_what_tells_a_folder_from_the_others() {
        let sites = |paths: &str| super::sites(paths.split(' ')).join(" ");
        assert_eq!(sites("/m/cards/north/a.wav /m/cards/south/pond/b.wav /m/cards/c.wav"), "north south/pond cards");
        assert_eq!(sites("/m/north/a.wav /m/north/b.wav"), "north north");
        assert_eq!(sites("/m/north/20260504/a.wav /m/north/2026-05-05/a.wav /m/south/Data/b.wav"), "north north south");
        assert_eq!(sites("/m/x/../north/a.wav /m/12345678/b.wav"), "north 12345678");
        assert_eq!(sites(r"a.wav north\b.wav"), ". north");
    }
}
