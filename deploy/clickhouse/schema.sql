-- The tables of syclscope. `syclscope fleet schema --apply` runs this on one ClickHouse server, and can be run again.
-- It also adds the columns that the tables of an earlier release lack, and turns on fsync where the server has it.
--
-- A row may arrive more than once. All rows of one host go to one shard, where the highest version of a key replaces
-- the others in the background. Adding a shard moves hosts, so older versions may stay behind on another shard.
--
-- Looking up a job reads a granule of every day, so granules are small.

CREATE DATABASE IF NOT EXISTS `syclscope`;

-- The latest reading of each process. Its findings are in the row, so that a new reading replaces them all at once.
CREATE TABLE IF NOT EXISTS `syclscope`.processes_local
(
    day Date,                      -- of its start, in UTC
    job String,
    process String,                -- `id` in `syclscope show --json`
    host String,                   -- as the process sees it, so in a container the container's
    version UInt64,
    executable String,
    pid UInt32,
    uid UInt32,
    scheduler String,
    rank Nullable(UInt32),
    ranks Nullable(UInt32),
    namespace String,
    pod String,
    runtime String,
    device String,                 -- the name of the one with the highest peak
    started DateTime,
    seen DateTime,                 -- the time of this reading, or of its end
    overdue DateTime,              -- a running process should have a newer reading by then
    state String,                  -- running, exited, killed or abrupt
    signal Nullable(UInt32),
    exit_code Nullable(UInt32),
    incomplete UInt8,
    dropped_events UInt64,
    allocations UInt64,
    frees UInt64,
    failed_allocations UInt64,
    live_bytes UInt64,             -- on the device that has the most
    peak_bytes UInt64,             -- the highest peak of any one device
    peaked DateTime,
    reserved_bytes UInt64,
    peak_reserved_bytes UInt64,
    fill_bytes UInt64,
    copy_bytes UInt64,
    findings Nested
    (
        kind String,
        function String,
        place String,              -- FILE:LINE, or MODULE+OFFSET
        count UInt64,
        bytes UInt64,
        evidence String,
        stack String               -- a frame on each line, innermost first
    ),
    node String,                   -- the machine
    launch String,                 -- tells a job's launches apart, such as `restart 1, step 2`
    restarts UInt32,               -- how often Slurm had requeued the job
    host_live_bytes UInt64,        -- pinned host memory
    host_peak_bytes UInt64,
    devices Nested
    (
        device String,             -- its index within the process, or `unknown`
        live_bytes UInt64,
        peak_bytes UInt64,
        peak_mirrored_bytes UInt64,
        tensor_bytes UInt64,
        peak_tensor_bytes UInt64,
        idle_cache_bytes UInt64
    )
)
ENGINE = ReplacingMergeTree(version) PARTITION BY toYYYYMM(day) ORDER BY (day, job, process)
SETTINGS index_granularity = 1024;

-- What the largest call sites of a process held: at each reading while it ran, and at each device's peak.
CREATE TABLE IF NOT EXISTS `syclscope`.samples_local
(
    day Date,
    job String,
    process String,
    host String,
    version UInt64,
    time DateTime,
    at_peak UInt8,
    function String,
    place String,
    count UInt64,
    bytes UInt64,
    device String                  -- an index within the process, `host` or `unknown`
)
ENGINE = ReplacingMergeTree(version) PARTITION BY toYYYYMM(day)
PRIMARY KEY (day, job, process, time, at_peak, function, place)
ORDER BY (day, job, process, time, at_peak, function, place, device)
SETTINGS index_granularity = 1024;

-- Every allocation of the processes that have ended, from collectors with `allocations = true`.
CREATE TABLE IF NOT EXISTS `syclscope`.allocations_local
(
    day Date,
    job String,
    process String,
    host String,
    version UInt64,
    since_micros UInt64,           -- counted from the start of the process
    until_micros UInt64,           -- its free, or the end of the process
    freed UInt8,
    number UInt64,                 -- tells apart the rows with the same until_micros and freed
    address UInt64,
    bytes UInt64,
    kind String,
    device Nullable(UInt32),
    thread UInt32,
    function String,
    place String
)
ENGINE = ReplacingMergeTree(version) PARTITION BY toYYYYMM(day)
ORDER BY (day, job, process, until_micros, freed, number);

CREATE TABLE IF NOT EXISTS `syclscope`.processes AS `syclscope`.processes_local
ENGINE = Distributed('syclscope', `syclscope`, processes_local, cityHash64(host));

CREATE TABLE IF NOT EXISTS `syclscope`.samples AS `syclscope`.samples_local
ENGINE = Distributed('syclscope', `syclscope`, samples_local, cityHash64(host));

CREATE TABLE IF NOT EXISTS `syclscope`.allocations AS `syclscope`.allocations_local
ENGINE = Distributed('syclscope', `syclscope`, allocations_local, cityHash64(host));
