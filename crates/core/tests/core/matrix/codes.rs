//! The table of note codes in the manual lists exactly the codes and kinds that the source gives.

use std::collections::BTreeSet;
use std::path::Path;

/// The words that start a note, whose code is the next string.
const CALLS: [(&str, &str); 7] = [
    (".changed(", "changed"),
    (".dropped(", "dropped"),
    (".blocked(", "blocked"),
    ("NoteKind::Changed,", "changed"),
    ("NoteKind::Dropped,", "dropped"),
    ("NoteKind::Blocked,", "blocked"),
    ("Remedy::Block(", "blocked"),
];

fn source(folder: &Path) -> String {
    let read = |path: &Path| match path.extension() {
        None => source(path),
        Some(extension) if extension == "rs" => std::fs::read_to_string(path).unwrap(),
        Some(_) => String::new(),
    };
    folder.read_dir().unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

#[test]
fn the_manual_lists_the_code_of_every_note_of_translation() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let source = source(&root.join("src"));
    let manual = std::fs::read_to_string(root.join("../../docs/compatibility.md")).unwrap();
    let rows = manual.lines().map(|row| row.split('|').map(str::trim).collect::<Vec<_>>());
    let rows =
        rows.filter(|cells| cells.len() == 5 && CALLS.iter().any(|(_, kind)| cells[2].starts_with(kind)));
    let mut listed = BTreeSet::new();
    for cells in rows {
        for code in cells[1].split('`').skip(1).step_by(2) {
            assert!(source.contains(&format!("\"{code}\"")), "no note has the code {code}");
            listed.extend(cells[2].split(", ").map(|kind| (code, kind)));
        }
    }
    let given = CALLS.iter().flat_map(|(call, kind)| {
        let codes = source
            .split(call)
            .skip(1)
            .filter_map(|rest| rest.trim_start().strip_prefix('"')?.split('"').next());
        codes.filter(|code| !code.contains(' ')).map(move |code| (code, *kind))
    });
    let missing: BTreeSet<_> = given.filter(|note| !listed.contains(note)).collect();
    assert!(missing.is_empty(), "add to docs/compatibility.md: {missing:?}");
}
