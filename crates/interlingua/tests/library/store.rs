//! The store: files, versions, writes in groups, and sweeps.

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use interlingua::store::{Commit, Retention, Store, StoreError};
use jiff::Timestamp;

pub fn open(path: &Path) -> Result<Store, StoreError> {
    Store::open(Some(&format!("sqlite:{}", path.display())))
}

fn with_table(store: Store) -> Store {
    let table = "CREATE TABLE IF NOT EXISTS things (id INTEGER PRIMARY KEY, expires_at INTEGER, body TEXT)";
    store.write(move |connection| connection.execute(table, [])).wait().unwrap();
    store
}

fn on_each_store(test: impl Fn(Store)) {
    let folder = tempfile::tempdir().unwrap();
    test(with_table(open(&folder.path().join("store.db")).unwrap()));
    test(with_table(Store::in_memory().unwrap()));
}

fn insert(store: &Store, id: i64) -> Commit<usize> {
    store.write(move |connection| connection.execute("INSERT INTO things VALUES (?1, ?1, 'four')", [id]))
}

fn ids(store: &Store) -> Vec<i64> {
    let sql = "SELECT id FROM things ORDER BY id";
    store.read(|connection| connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect()).unwrap()
}

/// Keeps the writer busy until the sender is dropped, so that later writes form one group.
fn hold_writer(store: &Store) -> mpsc::Sender<()> {
    let (release, released) = mpsc::channel();
    let (holding, held) = mpsc::channel();
    store.write(move |_| Ok((holding.send(()), released.recv())));
    held.recv().unwrap();
    release
}

#[test]
fn a_failed_or_panicking_write_is_undone_and_its_neighbours_are_kept() {
    on_each_store(|store| {
        let release = hold_writer(&store);
        let first = insert(&store, 1);
        let failed = store.write(|it| it.execute_batch("INSERT INTO things (id) VALUES (2); nonsense"));
        let panicked = store.write::<()>(|connection| {
            connection.execute("INSERT INTO things (id) VALUES (3)", [])?;
            panic!("a mistake")
        });
        let last = store.write_synced(|it| it.execute("INSERT INTO things (id) VALUES (4)", []));
        drop(release);
        assert_eq!((first.wait().unwrap(), last.wait().unwrap()), (1, 1));
        assert!(matches!(failed.wait(), Err(StoreError::Sql(_))));
        assert!(matches!(panicked.wait(), Err(StoreError::Abandoned)));
        assert_eq!(ids(&store), [1, 4]);
    });
}

#[test]
fn p44_closing_commits_writes_that_nobody_awaits() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    let store = with_table(open(&path).unwrap());
    (0..2000).for_each(|id| drop(insert(&store, id)));
    drop(store);
    assert_eq!(ids(&open(&path).unwrap()).len(), 2000);
}

#[test]
fn p46_a_full_queue_refuses_and_recovers() {
    let store = with_table(Store::in_memory().unwrap());
    let release = hold_writer(&store);
    (0..40_000).for_each(|_| drop(store.write(|_| Ok(()))));
    assert!(matches!(insert(&store, 1).wait(), Err(StoreError::Overloaded)));
    let flushed = store.flush();
    drop(release);
    flushed.wait().unwrap();
    insert(&store, 2).wait().unwrap();
    assert_eq!(ids(&store), [2]);
}

#[test]
fn many_runtimes_create_and_write_one_file_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("new/folder/store.db");
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                let store = with_table(open(path).unwrap());
                tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
                    for id in thread * 20..(thread + 1) * 20 {
                        insert(&store, id).await.unwrap();
                        let sql = "SELECT id FROM things WHERE id = ?";
                        let found = store.read_long(move |it| it.query_row(sql, [id], |row| row.get(0)));
                        assert_eq!(found.await.ok(), Some(id));
                    }
                });
            });
        }
    });
    assert_eq!(ids(&open(path).unwrap()).len(), 80);
}

#[cfg(unix)]
#[test]
fn only_the_owner_can_read_the_files() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let _store = with_table(open(&folder.path().join("data/store.db")).unwrap());
    for name in ["data", "data/store.db", "data/store.db-wal", "data/store.db-shm"] {
        assert_eq!(folder.path().join(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
}

#[test]
fn what_is_not_a_usable_store_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let [newer, foreign, text] = ["newer", "foreign", "text"].map(|name| folder.path().join(name));
    open(&newer).unwrap().write(|it| it.pragma_update(None, "user_version", 99)).wait().unwrap();
    rusqlite::Connection::open(&foreign).unwrap().execute("CREATE TABLE theirs (x)", []).unwrap();
    std::fs::write(&text, "Somebody's notes").unwrap();
    let before = [&foreign, &text].map(|path| std::fs::read(path).unwrap());
    for (path, reason) in [(&newer, "version 99"), (&foreign, "another program"), (&text, "not a database")] {
        let message = open(path).unwrap_err().to_string();
        assert!(message.contains(reason) && message.contains(path.to_str().unwrap()), "{message}");
    }
    assert_eq!([&foreign, &text].map(|path| std::fs::read(path).unwrap()), before);
    let message = Store::open(Some("mysql://me:secret@db")).unwrap_err().to_string();
    assert!(message.contains("sqlite:/") && !message.contains("secret"), "{message}");
}

const THINGS: Retention = Retention { table: "things", key: "id", size: "length(body)", max_size: 10_000 };

#[test]
fn p46_a_sweep_deletes_what_expired_and_then_what_expires_first() {
    on_each_store(|store| {
        (1..=1500).for_each(|id| drop(insert(&store, id)));
        store.flush().wait().unwrap();
        let now = Timestamp::from_second(700).unwrap();
        assert_eq!(store.sweep(&THINGS, now).unwrap(), 700);
        assert_eq!(store.sweep(&Retention { max_size: 9, ..THINGS }, now).unwrap(), 798);
        assert_eq!(ids(&store), [1499, 1500]);
    });
}

#[test]
fn a_retained_table_is_swept_in_the_background() {
    let store = with_table(Store::in_memory().unwrap());
    insert(&store, 1).wait().unwrap();
    store.retain(THINGS);
    let (ran, runs) = mpsc::channel();
    store.every("watch", Duration::from_millis(20), move |store| ran.send(ids(store)).or(Ok(())));
    assert!(runs.iter().take(1000).any(|ids| ids.is_empty()));
    drop(store);
    assert!(runs.iter().take(1000).count() < 1000, "chores end with the store");
}
