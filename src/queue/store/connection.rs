//! Connections and transactions: nearly all that differs between SQLite and PostgreSQL.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use sqlx::{
    Any, AnyConnection, Connection, Executor, Row,
    any::{AnyArguments, AnyRow},
    query, raw_sql,
};
use tokio::{
    sync::{Mutex, MutexGuard, Notify},
    time::Instant,
};
use url::Url;

use crate::{api::Span, queue::Error};

const MIGRATIONS: [&str; 1] = [include_str!("migrations/1.sql")];
pub const FORMAT: i64 = MIGRATIONS.len() as i64;
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) type Query<'a> = sqlx::query::Query<'a, Any, AnyArguments>;

/// Has no `Debug`, since a URL holds a password.
#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(Url),
}

impl Location {
    pub fn sqlite(data_dir: &Path) -> Self {
        Self::Sqlite(data_dir.join("queue.db"))
    }

    pub fn postgres(url: &str) -> Result<Self, &'static str> {
        let url =
            Url::parse(url).ok().filter(|it| matches!(it.scheme(), "postgres" | "postgresql"));
        url.map(Self::Postgres)
            .ok_or("--queue-url must have the form postgres://USER:PASSWORD@HOST/DATABASE")
    }

    fn dialect(&self) -> &'static Dialect {
        match self {
            Self::Sqlite(_) => &SQLITE,
            Self::Postgres(_) => &POSTGRES,
        }
    }

    fn prepare(&self) -> io::Result<String> {
        let path = match self {
            Self::Sqlite(path) => std::path::absolute(path)?,
            Self::Postgres(url) => return Ok(url.to_string()),
        };
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        // SQLite would let everyone read the prompts. Its side files follow this one's mode.
        match File::options().write(true).create_new(true).mode(0o600).open(&path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let file = Url::from_file_path(path).map_err(|()| ErrorKind::InvalidFilename)?;
        Ok(format!("sqlite://{}", file.path()))
    }
}

struct Dialect {
    has_tables: &'static str,
    configure: &'static str,
    begin_migration: &'static str,
    begin_read: &'static str,
    begin_write: &'static str,
}

const SQLITE: Dialect = Dialect {
    has_tables: "SELECT 1 FROM sqlite_master WHERE name = 'llmroute_store'",
    configure: "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
        PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY",
    begin_migration: "BEGIN IMMEDIATE",
    begin_read: "BEGIN",
    begin_write: "BEGIN IMMEDIATE",
};

const POSTGRES: Dialect = Dialect {
    has_tables: "SELECT 1 FROM pg_class WHERE relname = 'llmroute_store' AND pg_table_is_visible(oid)",
    // A frozen replica must not keep its turn. A backlog grows faster than the planner's statistics,
    // so the planner is held to the indexes.
    configure: "SET synchronous_commit = on; SET idle_in_transaction_session_timeout = '5s';
        SET statement_timeout = '10s'; SET jit = off;
        SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off",
    begin_migration: "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT 1 FROM pg_advisory_xact_lock(1819045234)",
    begin_read: "BEGIN",
    begin_write: "BEGIN ISOLATION LEVEL READ COMMITTED",
};

/// One connection that reads and one that writes, each opened when it is needed.
pub(super) struct Database {
    pub location: Location,
    reader: Mutex<Option<AnyConnection>>,
    writer: Mutex<Option<AnyConnection>>,
    opening: Mutex<()>,
    /// When and why a write failed, until a trial has shown that writes work again.
    pub write_failure: parking_lot::Mutex<Option<(Instant, Error)>>,
    pub written: Notify,
}

impl Database {
    pub fn new(location: Location) -> Self {
        sqlx::any::install_default_drivers();
        let (reader, writer, opening, write_failure, written) = Default::default();
        Self { location, reader, writer, opening, write_failure, written }
    }

    pub async fn read(&self) -> Result<Transaction<'_>, Error> {
        in_time(self.begin(false)).await
    }

    /// Waits for its turn among the writers of every process.
    pub async fn write(&self) -> Result<Transaction<'_>, Error> {
        let mut transaction = in_time(self.begin(true)).await.inspect_err(|it| self.note(it))?;
        let turn = query("UPDATE llmroute_store SET revision = revision + 1 RETURNING version");
        // A newer replica may have migrated the store under us.
        check_format(transaction.row(turn).await?).inspect_err(|it| self.note(it))?;
        Ok(transaction)
    }

    fn note(&self, error: &Error) {
        *self.write_failure.lock() = Some((Instant::now(), error.clone()));
    }

    async fn begin(&self, writes: bool) -> Result<Transaction<'_>, Error> {
        let dialect = self.location.dialect();
        let (mut home, begin) = match writes {
            true => (self.writer.lock().await, dialect.begin_write),
            false => (self.reader.lock().await, dialect.begin_read),
        };
        // The server may have restarted since the connection was last used.
        if let Some(mut connection) = home.take()
            && connection.execute(raw_sql(begin)).await.is_ok()
        {
            return Ok(Transaction { database: self, connection, home, writes });
        }
        let mut connection = self.open().await?;
        connection.execute(raw_sql(begin)).await?;
        Ok(Transaction { database: self, connection, home, writes })
    }

    async fn open(&self) -> Result<AnyConnection, Error> {
        let (_alone, dialect) = (self.opening.lock().await, self.location.dialect());
        let location = self.location.clone();
        let url = tokio::task::spawn_blocking(move || location.prepare()).await;
        let url = url.map_err(io::Error::from).flatten().map_err(sqlx::Error::Io)?;
        let mut connection = AnyConnection::connect(&url).await?;
        // Before anything that changes the file.
        let format = stored_format(&mut connection, dialect).await?;
        connection.execute(raw_sql(dialect.configure)).await?;
        if format < FORMAT {
            connection.execute(raw_sql(dialect.begin_migration)).await?;
            let done = stored_format(&mut connection, dialect).await?;
            for migration in MIGRATIONS.into_iter().skip(done as usize) {
                connection.execute(raw_sql(migration)).await?;
            }
            connection
                .execute(query("UPDATE llmroute_store SET version = $1").bind(FORMAT))
                .await?;
            connection.execute(raw_sql("COMMIT")).await?;
        }
        Ok(connection)
    }
}

async fn stored_format(connection: &mut AnyConnection, dialect: &Dialect) -> Result<i64, Error> {
    if connection.fetch_all(raw_sql(dialect.has_tables)).await?.is_empty() {
        return Ok(0);
    }
    check_format(connection.fetch_all(query("SELECT version FROM llmroute_store")).await?.pop())
}

pub(super) fn check_format(row: Option<AnyRow>) -> Result<i64, Error> {
    match row.ok_or(sqlx::Error::RowNotFound)?.try_get("version")? {
        format @ ..=FORMAT => Ok(format),
        format => Err(Error::Unavailable(format!(
            "it was written by a newer llmroute (format {format}; this version reads up to {FORMAT})"
        ))),
    }
}

pub(super) async fn in_time<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let late = |_| Err(Error::Unavailable(format!("no answer within {}", Span(PATIENCE))));
    tokio::time::timeout(PATIENCE, work).await.unwrap_or_else(late)
}

/// Dropping it closes its connection, which rolls it back whatever state it was left in.
pub(super) struct Transaction<'a> {
    database: &'a Database,
    connection: AnyConnection,
    home: MutexGuard<'a, Option<AnyConnection>>,
    writes: bool,
}

impl Transaction<'_> {
    /// `None` when a value is too damaged to be decoded.
    pub async fn readable_rows(&mut self, query: Query<'_>) -> Result<Option<Vec<AnyRow>>, Error> {
        let fetched = in_time(async {
            match self.connection.fetch_all(query).await {
                Err(sqlx::Error::Decode(_) | sqlx::Error::ColumnDecode { .. }) => Ok(None),
                rows => Ok(Some(rows?)),
            }
        })
        .await;
        self.noted(fetched)
    }

    pub async fn rows(&mut self, query: Query<'_>) -> Result<Vec<AnyRow>, Error> {
        let rows = self.readable_rows(query).await?;
        rows.ok_or_else(|| Error::Unavailable("a record is damaged".into()))
    }

    pub async fn row(&mut self, query: Query<'_>) -> Result<Option<AnyRow>, Error> {
        Ok(self.rows(query).await?.pop())
    }

    /// Returns whether it changed a row.
    pub async fn run(&mut self, query: Query<'_>) -> Result<bool, Error> {
        let done = in_time(async { Ok(self.connection.execute(query).await?) }).await;
        Ok(self.noted(done)?.rows_affected() > 0)
    }

    pub async fn commit(mut self) -> Result<(), Error> {
        self.run(query("COMMIT")).await?;
        if self.writes {
            self.database.written.notify_one();
        }
        // One large body should not be paid for ever after.
        self.connection.shrink_buffers();
        *self.home = Some(self.connection);
        Ok(())
    }

    /// `(?, ?), (?, ?)` for a statement of many rows.
    pub fn placeholders(&self, rows: usize, columns: usize) -> String {
        let row = |row| match self.database.location {
            // SQLite takes quadratic time to bind numbered ones.
            Location::Sqlite(_) => "?,".repeat(columns - 1) + "?",
            Location::Postgres(_) => {
                let marks = (1..=columns).map(|column| format!("${}", row * columns + column));
                marks.collect::<Vec<_>>().join(",")
            }
        };
        format!("({})", (0..rows).map(row).collect::<Vec<_>>().join("),("))
    }

    fn noted<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        if let (Err(error), true) = (&result, self.writes) {
            self.database.note(error);
        }
        result
    }
}
