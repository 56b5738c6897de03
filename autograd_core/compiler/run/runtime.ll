; Runs the stages of a program, on a pool of threads where they have several chunks.
; A schedule is an array of i64: the number of stages, whether to release the GIL, whether to
; check for interrupts between stages, and a %Stage for each. The workspace starts with two
; flags, a byte each: to run the call again, and that it was interrupted.

;                code, places, rows, tile, chunks, threads, scratch offset, scratch size
%Stage = type { ptr, ptr, i64, i64, i64, i64, i64, i64 }

; One job at a time. The chunks not yet taken are [low half of %untaken, high half): the caller
; takes from the front and workers from the back, so each tends to meet the same rows again.
;               busy, untaken, unfinished, stage, bases, workers, locks, asleep, main thread
%Pool = type { i64, i64, i64, ptr, ptr, i64, [256 x ptr], [256 x i64], $ulong }
@pool = global %Pool zeroinitializer, align 64
@last_period = internal global i64 0

declare ptr @PyBool_FromLong(i64)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare $ulong @PyThread_get_thread_ident()
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare i32 @sched_yield()
declare i32 @timespec_get(ptr, i32)

define internal i64 @field(ptr %record, i64 %index) nounwind {
  %at = getelementptr i64, ptr %record, i64 %index
  %value = load i64, ptr %at
  ret i64 %value
}

; Whether a signal's handler has raised, as Ctrl-C's does. Python runs handlers on its main thread
; and with the GIL, which may be slow to get; so that thread asks once in 2^27 ns, and flags it.
define i1 @interrupted(ptr %bases) nounwind {
entry:
  %now = alloca [2 x i64]
  %workspace = load ptr, ptr %bases
  %flag.at = getelementptr i8, ptr %workspace, i64 1
  %flag = load atomic i8, ptr %flag.at monotonic, align 1
  %flagged = trunc i8 %flag to i1
  %thread = call $ulong @PyThread_get_thread_ident()
  %main = load $ulong, ptr getelementptr (%Pool, ptr @pool, i32 0, i32 8)
  %other = icmp ne $ulong %thread, %main
  %known = or i1 %flagged, %other
  br i1 %known, label %answer, label %clock
clock:
  call i32 @timespec_get(ptr %now, i32 1)
  %seconds = load i64, ptr %now
  %nanoseconds = call i64 @field(ptr %now, i64 1)
  %whole = shl i64 %seconds, 30
  %part = and i64 %nanoseconds, u0x38000000
  %period = or i64 %whole, %part
  %last = atomicrmw xchg ptr @last_period, i64 %period monotonic
  %recent = icmp eq i64 %period, %last
  br i1 %recent, label %answer, label %ask
ask:
  %gil = call i32 @PyGILState_Ensure()
  %error = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %gil)
  %raised = icmp ne i32 %error, 0
  %new = zext i1 %raised to i8
  store atomic i8 %new, ptr %flag.at monotonic, align 1
  ret i1 %raised
answer:
  ret i1 %flagged
}

; Chunks are whole tiles, as evenly as can be; the last takes the remaining rows too.
define internal void @run_chunk(ptr %stage, ptr %bases, i64 %chunk, i64 %thread) nounwind {
entry:
  %workspace = load ptr, ptr %bases
  %flag.at = getelementptr i8, ptr %workspace, i64 1
  %flag = load atomic i8, ptr %flag.at monotonic, align 1
  %flagged = trunc i8 %flag to i1
  br i1 %flagged, label %done, label %run
run:
  %s = load %Stage, ptr %stage
  %code = extractvalue %Stage %s, 0
  %places = extractvalue %Stage %s, 1
  %rows = extractvalue %Stage %s, 2
  %tile = extractvalue %Stage %s, 3
  %chunks = extractvalue %Stage %s, 4
  %scratch.offset = extractvalue %Stage %s, 6
  %scratch.size = extractvalue %Stage %s, 7
  %tiles = udiv i64 %rows, %tile
  %next = add i64 %chunk, 1
  %start.0 = mul i64 %chunk, %tiles
  %start.1 = udiv i64 %start.0, %chunks
  %start = mul i64 %start.1, %tile
  %stop.0 = mul i64 %next, %tiles
  %stop.1 = udiv i64 %stop.0, %chunks
  %stop.2 = mul i64 %stop.1, %tile
  %last = icmp eq i64 %next, %chunks
  %stop = select i1 %last, i64 %rows, i64 %stop.2
  %own.0 = mul i64 %thread, %scratch.size
  %own = add i64 %own.0, %scratch.offset
  %scratch = getelementptr i8, ptr %workspace, i64 %own
  call void %code(ptr %bases, ptr %places, ptr %scratch, i64 %chunk, i64 %start, i64 %stop)
  br label %done
done:
  ret void
}

; Take one chunk of the current job and run it; false if none is left. Only a thread that holds
; a chunk reads the job, which therefore cannot change under it.
define internal i1 @take_chunk(i64 %thread) nounwind {
entry:
  %untaken.at = getelementptr %Pool, ptr @pool, i32 0, i32 1
  br label %look
look:
  %untaken = load atomic i64, ptr %untaken.at acquire, align 8
  %front = and i64 %untaken, 4294967295
  %back = lshr i64 %untaken, 32
  %some = icmp ult i64 %front, %back
  br i1 %some, label %take, label %none
take:
  %caller = icmp eq i64 %thread, 0
  %change = select i1 %caller, i64 1, i64 -4294967296
  %rest = add i64 %untaken, %change
  %swap = cmpxchg ptr %untaken.at, i64 %untaken, i64 %rest acq_rel acquire
  %taken = extractvalue { i64, i1 } %swap, 1
  br i1 %taken, label %run, label %look
run:
  %rearmost = sub i64 %back, 1
  %chunk = select i1 %caller, i64 %front, i64 %rearmost
  %stage = load ptr, ptr getelementptr (%Pool, ptr @pool, i32 0, i32 3)
  %bases = load ptr, ptr getelementptr (%Pool, ptr @pool, i32 0, i32 4)
  call void @run_chunk(ptr %stage, ptr %bases, i64 %chunk, i64 %thread)
  %unfinished.at = getelementptr %Pool, ptr @pool, i32 0, i32 2
  %before = atomicrmw sub ptr %unfinished.at, i64 1 release
  ret i1 true
none:
  ret i1 false
}

; A worker polls for a while after its last chunk, since calls come in quick succession, and
; then sleeps on its lock. Missing a wake-up only leaves the chunks to the caller.
define void @work(i64 %thread) nounwind {
entry:
  %lock.at = getelementptr %Pool, ptr @pool, i32 0, i32 6, i64 %thread
  %asleep.at = getelementptr %Pool, ptr @pool, i32 0, i32 7, i64 %thread
  br label %poll
poll:
  %idle = phi i64 [ 0, %entry ], [ 0, %poll ], [ %longer, %wait ], [ 0, %sleep ]
  %took = call i1 @take_chunk(i64 %thread)
  br i1 %took, label %poll, label %wait
wait:
  call i32 @sched_yield()
  %longer = add i64 %idle, 1
  %polling = icmp ult i64 %longer, 500
  br i1 %polling, label %poll, label %sleep
sleep:
  store atomic i64 1, ptr %asleep.at release, align 8
  %lock = load ptr, ptr %lock.at
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %poll
}

define internal void @share(ptr %stage, ptr %bases, i64 %chunks, i64 %threads) nounwind {
entry:
  %unfinished.at = getelementptr %Pool, ptr @pool, i32 0, i32 2
  store ptr %stage, ptr getelementptr (%Pool, ptr @pool, i32 0, i32 3)
  store ptr %bases, ptr getelementptr (%Pool, ptr @pool, i32 0, i32 4)
  store atomic i64 %chunks, ptr %unfinished.at monotonic, align 8
  %all = shl i64 %chunks, 32
  store atomic i64 %all, ptr getelementptr (%Pool, ptr @pool, i32 0, i32 1) release, align 8
  br label %notify
notify:
  %worker = phi i64 [ 1, %entry ], [ %next, %notified ]
  %asleep.at = getelementptr %Pool, ptr @pool, i32 0, i32 7, i64 %worker
  %asleep = atomicrmw xchg ptr %asleep.at, i64 0 acq_rel
  %awake = icmp eq i64 %asleep, 0
  br i1 %awake, label %notified, label %wake
wake:
  %lock.at = getelementptr %Pool, ptr @pool, i32 0, i32 6, i64 %worker
  %lock = load ptr, ptr %lock.at
  call void @PyThread_release_lock(ptr %lock)
  br label %notified
notified:
  %next = add i64 %worker, 1
  %more = icmp ult i64 %next, %threads
  br i1 %more, label %notify, label %join
join:
  %took = call i1 @take_chunk(i64 0)
  br i1 %took, label %join, label %check
check:
  %unfinished = load atomic i64, ptr %unfinished.at acquire, align 8
  %finished = icmp eq i64 %unfinished, 0
  br i1 %finished, label %done, label %wait
wait:
  call i32 @sched_yield()
  call i1 @interrupted(ptr %bases)
  br label %check
done:
  store atomic i64 0, ptr @pool release, align 8
  ret void
}

; The caller runs every chunk itself if there are no workers, or another call has them.
define internal void @run_stage(ptr %stage, ptr %bases) nounwind {
entry:
  %chunks = call i64 @field(ptr %stage, i64 4)
  %wanted = call i64 @field(ptr %stage, i64 5)
  %workers = load i64, ptr getelementptr (%Pool, ptr @pool, i32 0, i32 5)
  %several = icmp ugt i64 %wanted, 1
  %started = icmp ne i64 %workers, 0
  %parallel = and i1 %several, %started
  br i1 %parallel, label %claim, label %alone
claim:
  %swap = cmpxchg ptr @pool, i64 0, i64 1 acquire monotonic
  %claimed = extractvalue { i64, i1 } %swap, 1
  br i1 %claimed, label %together, label %alone
together:
  call void @share(ptr %stage, ptr %bases, i64 %chunks, i64 %wanted)
  ret void
alone:
  %chunk = phi i64 [ 0, %entry ], [ 0, %claim ], [ %next, %alone ]
  call void @run_chunk(ptr %stage, ptr %bases, i64 %chunk, i64 0)
  %next = add i64 %chunk, 1
  %more = icmp ult i64 %next, %chunks
  br i1 %more, label %alone, label %done
done:
  ret void
}

; The Python function launch(schedule, workspace, *arguments, *results) -> whether to run the
; call again. After its header, an array has the address of its data, and a float or a NumPy
; scalar has the number itself.
define ptr @launch(ptr %self, ptr %objects, i64 %count) nounwind {
entry:
  %addresses = alloca ptr, i64 %count
  br label %read
read:
  %k = phi i64 [ 0, %entry ], [ %k.next, %read ]
  %object.at = getelementptr ptr, ptr %objects, i64 %k
  %object = load ptr, ptr %object.at
  %body = getelementptr i8, ptr %object, i64 $header
  %type = call i64 @field(ptr %body, i64 -1)
  %is.array = icmp eq i64 %type, $ndarray
  %data = load ptr, ptr %body
  %address = select i1 %is.array, ptr %data, ptr %body
  %address.at = getelementptr ptr, ptr %addresses, i64 %k
  store ptr %address, ptr %address.at
  %k.next = add i64 %k, 1
  %unread = icmp ult i64 %k.next, %count
  br i1 %unread, label %read, label %begin
begin:
  %schedule = load ptr, ptr %addresses
  %bases = getelementptr ptr, ptr %addresses, i64 1
  %stages = getelementptr i64, ptr %schedule, i64 3
  %length = call i64 @field(ptr %schedule, i64 0)
  %lengthy = call i64 @field(ptr %schedule, i64 1)
  %checks = call i64 @field(ptr %schedule, i64 2)
  %checking = icmp ne i64 %checks, 0
  %unlocked = icmp ne i64 %lengthy, 0
  br i1 %unlocked, label %unlock, label %run
unlock:
  %saved = call ptr @PyEval_SaveThread()
  br label %run
run:
  %state = phi ptr [ null, %begin ], [ %saved, %unlock ], [ %state, %next ]
  %n = phi i64 [ 0, %begin ], [ 0, %unlock ], [ %n.next, %next ]
  %stage = getelementptr %Stage, ptr %stages, i64 %n
  call void @run_stage(ptr %stage, ptr %bases)
  br i1 %checking, label %check, label %next
check:
  call i1 @interrupted(ptr %bases)
  br label %next
next:
  %n.next = add i64 %n, 1
  %more = icmp ult i64 %n.next, %length
  br i1 %more, label %run, label %ran
ran:
  br i1 %unlocked, label %relock, label %report
relock:
  call void @PyEval_RestoreThread(ptr %state)
  br label %report
report:
  %workspace = load ptr, ptr %bases
  %status = load i64, ptr %workspace
  store i64 0, ptr %workspace
  %raised = icmp ugt i64 %status, 1
  br i1 %raised, label %raise, label %return
return:
  %again = call ptr @PyBool_FromLong(i64 %status)
  ret ptr %again
raise:
  ret ptr null
}
