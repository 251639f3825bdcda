"""The one table of the MPI calls that gpurun stands in for.

A parameter is `KIND name`, where KIND is a key of TYPES or a C type. A call with a `rule` is staged: the rule, in
collective_rules.hpp or its like, says which arguments are buffers, which way they go and how far they reach.
A call with a `handler` has its own code.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

# Each kind's C type, in the plain call and in its large-count twin.
TYPES = {
    "in": ("const void*", "const void*"),
    "out": ("void*", "void*"),
    "count": ("int", "MPI_Count"),
    "count*": ("int*", "MPI_Count*"),
    "size": ("MPI_Aint", "MPI_Count"),
    "size*": ("MPI_Aint*", "MPI_Count*"),
    "unit": ("int", "MPI_Aint"),
    "counts": ("const int*", "const MPI_Count*"),
    "displs": ("const int*", "const MPI_Aint*"),
    "type": ("MPI_Datatype", "MPI_Datatype"),
    "types": ("const MPI_Datatype*", "const MPI_Datatype*"),
    # Handles of all kinds are equally wide, and older headers have no MPI_Session.
    "session": ("MPI_Info", "MPI_Info"),
    "session*": ("MPI_Info*", "MPI_Info*"),
}


@dataclass(frozen=True)
class Call:
    name: str
    parameters: str
    family: str
    rule: str = ""
    handler: str = ""
    # When staged results are copied back: at the return, or when the request completes.
    ending: str = "blocking"
    # How it is served, for the manual. Calls without a buffer have none.
    served: str = ""
    # A CUDA-aware MPI gets it right, so `auto` leaves it to one.
    trusted: bool = False
    trusted_between_nodes: bool = False
    # Served also when the MPI calls it from within, and under `direct`.
    always: bool = False
    # The arguments of `before_waiting`, or None for a call that never waits or polls for another rank.
    awaits: str | None = ""
    # A quick test for a call that can go to the MPI as it is, and what is then done, with @ for the MPI's call.
    shortcut: str = ""
    shortcut_handler: str = "@"
    large: bool = False
    prefix: str = "MPI"

    @property
    def symbol(self) -> str:
        return f"{self.prefix}_{self.name}"

    @property
    def arguments(self) -> list[tuple[str, str]]:
        """Each parameter's C type and name."""
        pairs = (parameter.rsplit(" ", 1) for parameter in self.parameters.split(", ") if parameter)
        return [(TYPES[kind][self.large] if kind in TYPES else kind, name) for kind, name in pairs]


STAGED = "staged"
ON_GPU = "staged; within a node, from GPU to GPU"
IN_WINDOW = "staged; on a device window within a node, from GPU to GPU"
EXPOSED = "within a node, reached where it is; else through a copy in host memory"

COMM = "MPI_Comm comm"
WIN = "MPI_Win win"
REQUEST = "MPI_Request* request"
STATUS = "MPI_Status* status"


def with_large(call: Call) -> Iterator[Call]:
    yield call
    yield replace(call, name=f"{call.name}_c", large=True)


def point_to_point() -> Iterator[Call]:
    def call(name: str, parameters: str, handler: str, trusted: bool = True, served: str = ON_GPU) -> Iterator[Call]:
        made = Call(name, parameters, "Point to point", handler=handler, served=served, trusted=trusted)
        return with_large(replace(made, awaits=None) if parameters.endswith(REQUEST) else made)

    outgoing = f"in buf, count count, type type, int dest, int tag, {COMM}"
    message = "{buf, count, type, dest, tag, comm}"
    for name, mode in (("Send", "standard"), ("Ssend", "synchronous"), ("Rsend", "ready"), ("Bsend", "buffered")):
        way = (False, STAGED) if mode == "buffered" else (True, ON_GPU)
        arguments = f"SendMode::{mode}, {message}"
        for each in (
            *call(name, outgoing, f"send({arguments}, nullptr)", *way),
            *call(f"I{name.lower()}", f"{outgoing}, {REQUEST}", f"send({arguments}, request)", *way),
        ):
            yield replace(each, shortcut="is_plain_send({buf, count, type})")
        yield from call(f"{name}_init", f"{outgoing}, {REQUEST}", f"send_init({arguments}, request)", *way)

    incoming = f"out buf, count count, type type, int source, int tag, {COMM}"
    message = "{buf, count, type, source, tag, comm}"
    yield from call("Recv", f"{incoming}, {STATUS}", f"receive({message}, status)")
    yield from call("Irecv", f"{incoming}, {REQUEST}", f"post_receive({message}, request)")
    yield from call("Recv_init", f"{incoming}, {REQUEST}", f"receive_init({message}, request)")

    matched = "out buf, count count, type type, MPI_Message* message"
    yield from call("Mrecv", f"{matched}, {STATUS}", "receive_matched(buf, count, type, message, status)")
    yield from call("Imrecv", f"{matched}, {REQUEST}", "post_matched(buf, count, type, message, request)")

    both = (
        "in sendbuf, count sendcount, type sendtype, int dest, int sendtag, "
        f"out recvbuf, count recvcount, type recvtype, int source, int recvtag, {COMM}"
    )
    pair = "{sendbuf, sendcount, sendtype, dest, sendtag, comm}, {recvbuf, recvcount, recvtype, source, recvtag, comm}"
    yield from call("Sendrecv", f"{both}, {STATUS}", f"exchange({pair}, false, status, @)")
    yield from call("Isendrecv", f"{both}, {REQUEST}", f"post_exchange({pair}, false, request, @)", False)
    both = f"out buf, count count, type type, int dest, int sendtag, int source, int recvtag, {COMM}"
    pair = "{buf, count, type, dest, sendtag, comm}, {buf, count, type, source, recvtag, comm}"
    yield from call("Sendrecv_replace", f"{both}, {STATUS}", f"exchange({pair}, true, status, @)", False, STAGED)
    yield from call(
        "Isendrecv_replace", f"{both}, {REQUEST}", f"post_exchange({pair}, true, request, @)", False, STAGED
    )

    for owner, first in (
        ("Buffer_{}", ""),
        ("Comm_{}_buffer", f"{COMM}, "),
        ("Session_{}_buffer", "session session, "),
    ):
        attach, detach = owner.format("attach"), owner.format("detach")
        yield from call(attach, f"{first}out buf, count size", "attach(buf, size, @)", False, "host memory stands in")
        yield from call(
            detach, f"{first}out address, count* size", "detach(address, @)", False, "host memory stands in"
        )

    family = "Point to point"
    for name, is_received in (("Psend_init", "false"), ("Precv_init", "true")):
        parameters = f"out buf, int partitions, MPI_Count count, type type, int rank, int tag, {COMM}, MPI_Info info"
        handler = f"init_partitioned({is_received}, buf, partitions, count, type, comm, request, @)"
        served = "staged, a partition at a time"
        yield Call(name, f"{parameters}, {REQUEST}", family, handler=handler, served=served, trusted=True)
    for name, parameters, arguments in (
        ("Pready", "int partition", "partition, partition"),
        ("Pready_range", "int low, int high", "low, high"),
        ("Pready_list", "int count, const int* partitions", "count, partitions"),
    ):
        handler = f"mark_ready({arguments}, request, @)"
        yield Call(name, f"{parameters}, MPI_Request request", family, handler=handler, trusted=True)
    parameters = "MPI_Request request, int partition, int* flag"
    yield Call("Parrived", parameters, family, handler="has_arrived(request, partition, flag, @)", trusted=True)


def probes_and_requests() -> Iterator[Call]:
    sought = f"int source, int tag, {COMM}"
    for name, extra, flag, message in (
        ("Probe", "", "nullptr", "nullptr"),
        ("Iprobe", "int* flag, ", "flag", "nullptr"),
        ("Mprobe", "MPI_Message* message, ", "nullptr", "message"),
        ("Improbe", "int* flag, MPI_Message* message, ", "flag", "message"),
    ):
        handler = f"probe(source, tag, comm, {flag}, {message}, status)"
        yield Call(name, f"{sought}, {extra}{STATUS}", "Requests", handler=handler, trusted=True)

    many = "int count, MPI_Request* requests"
    some = f"{many}, int* done, int* indices, {STATUS}"
    for name, parameters, handler in (
        ("Wait", f"{REQUEST}, {STATUS}", "complete_one(Ask::wait, request, nullptr, status)"),
        ("Test", f"{REQUEST}, int* flag, {STATUS}", "complete_one(Ask::test, request, flag, status)"),
        (
            "Request_get_status",
            f"MPI_Request request, int* flag, {STATUS}",
            "complete_one(Ask::peek, &request, flag, status)",
        ),
        (
            "Waitany",
            f"{many}, int* index, {STATUS}",
            "complete_any(Ask::wait, count, requests, index, nullptr, status)",
        ),
        ("Waitall", f"{many}, {STATUS}", "complete_all(Ask::wait, count, requests, nullptr, status)"),
        ("Waitsome", some, "complete_some(Ask::wait, count, requests, done, indices, status)"),
        ("Start", REQUEST, "start(1, request)"),
        ("Startall", many, "start(count, requests)"),
        ("Cancel", REQUEST, "cancel(request)"),
        ("Request_free", REQUEST, "free_request(request)"),
    ):
        awaits = {"Wait": "1, request", "Waitall": "count, requests"}.get(name, "")
        yield Call(name, parameters, "Requests", handler=handler, awaits=awaits)
    for stem, ask in (("Test", "Ask::test"), ("Request_get_status_", "Ask::peek")):
        for name, parameters, handler in (
            (
                "any",
                f"{many}, int* index, int* flag, {STATUS}",
                f"complete_any({ask}, count, requests, index, flag, status)",
            ),
            ("all", f"{many}, int* flag, {STATUS}", f"complete_all({ask}, count, requests, flag, status)"),
            ("some", some, f"complete_some({ask}, count, requests, done, indices, status)"),
        ):
            yield Call(stem + name, parameters, "Requests", handler=handler)


def collective_arguments(name: str, parameters: str) -> str:
    """The C++ for a `Collective`."""
    names = [parameter.rsplit(" ", 1)[1] for parameter in parameters.split(", ")]
    is_neighbourly = name.startswith("Neighbor")
    kind = "neighbours" if is_neighbourly else name.lower().removesuffix("_block").rstrip("vw")
    is_uniform = not is_neighbourly and not any(each.endswith("counts") for each in names)

    def side(prefix: str) -> str:
        fields = {field: (prefix + field, field) for field in ("count", "type", "counts")}
        fields = {"buffer": (f"{prefix}buf", "buf"), **fields, "places": (f"{prefix[0]}displs", "")}
        fields["types"] = (f"{prefix}types", "")
        return ", ".join(f".{field} = {each}" for field, choices in fields.items() for each in choices if each in names)

    return (
        f"{{.kind = coll::Kind::{kind}, .is_uniform = {str(is_uniform).lower()}, "
        f".sends_one_block = {str('gather' in name).lower()}, .from = {{{side('send')}}}, .to = {{{side('recv')}}}, "
        + ", ".join(f".{each} = {each}" for each in ("root", "op", "comm") if each in [*names, "comm"])
        + "}"
    )


HIERARCHICAL = ("Bcast", "Allgather", "Alltoall", "Reduce", "Allreduce", "Reduce_scatter_block", "Reduce_scatter")
# The buffers of the collectives in which one count and type describe them whole.
ONE_COUNT = {"Bcast": "buf"} | dict.fromkeys(("Reduce", "Allreduce", "Scan", "Exscan"), "sendbuf, recvbuf")


def collectives() -> Iterator[Call]:
    send = "in sendbuf, count sendcount, type sendtype"
    receive = "out recvbuf, count recvcount, type recvtype"
    send_v = "in sendbuf, counts sendcounts, displs sdispls, type sendtype"
    receive_v = "out recvbuf, counts recvcounts, displs rdispls, type recvtype"
    both_w = (
        "in sendbuf, counts sendcounts, {0} sdispls, types sendtypes, "
        "out recvbuf, counts recvcounts, {0} rdispls, types recvtypes"
    )
    reduction = "in sendbuf, out recvbuf, count count, type type, MPI_Op op"
    for name, parameters, trusted in (
        ("Bcast", "out buf, count count, type type, int root", True),
        ("Gather", f"{send}, {receive}, int root", True),
        ("Gatherv", f"{send}, {receive_v}, int root", True),
        ("Scatter", f"{send}, {receive}, int root", True),
        ("Scatterv", f"{send_v}, {receive}, int root", True),
        ("Allgather", f"{send}, {receive}", True),
        ("Allgatherv", f"{send}, {receive_v}", True),
        ("Alltoall", f"{send}, {receive}", True),
        ("Alltoallv", f"{send_v}, {receive_v}", True),
        ("Alltoallw", both_w.format("displs"), False),
        ("Reduce", f"{reduction}, int root", True),
        ("Allreduce", reduction, True),
        ("Scan", reduction, False),
        ("Exscan", reduction, False),
        ("Reduce_scatter_block", reduction, False),
        ("Reduce_scatter", "in sendbuf, out recvbuf, counts counts, type type, MPI_Op op", False),
        ("Neighbor_allgather", f"{send}, {receive}", False),
        ("Neighbor_allgatherv", f"{send}, {receive_v}", False),
        ("Neighbor_alltoall", f"{send}, {receive}", False),
        ("Neighbor_alltoallv", f"{send_v}, {receive_v}", False),
        ("Neighbor_alltoallw", both_w.format("const MPI_Aint*"), False),
    ):
        arguments = collective_arguments(name, parameters)
        handler = f"run_collective({arguments}, Trust::{'trusted' if trusted else 'doubted'}, @)"
        plain = Call(name, f"{parameters}, {COMM}", "Collectives", name.lower(), handler, served=ON_GPU)
        shortcut = f"is_small_on_host(count, type, {ONE_COUNT[name]})" if name in ONE_COUNT else ""
        shortcut += " && !owes_votes()" if name == "Allreduce" else ""
        passes = "pass_small(comm, [=] { return @; })" if name in ("Allreduce", "Bcast") else "@"
        yield from with_large(replace(plain, trusted_between_nodes=trusted, shortcut=shortcut, shortcut_handler=passes))
        started = f"{plain.parameters}, {REQUEST}"
        handler = f"start_collective({arguments}, request, @, {'$' if name in HIERARCHICAL else 'never_deferred'})"
        yield from with_large(replace(plain, name=f"I{name.lower()}", parameters=started, handler=handler, awaits=None))
        prepared = f"{plain.parameters}, MPI_Info info, {REQUEST}"
        handler = f"init_collective({arguments}, request, @)"
        persistent = replace(plain, name=f"{name}_init", parameters=prepared, handler=handler)
        yield from with_large(persistent)
        # Open MPI 4 has them as an extension.
        yield replace(persistent, prefix="MPIX")
    yield Call("Barrier", COMM, "Collectives", handler="merge_around([&] { return barrier(comm, @); })")
    yield Call("Ibarrier", f"{COMM}, {REQUEST}", "Collectives", handler="start_barrier(comm, @)", awaits=None)
    for prefix in ("MPI", "MPIX"):
        yield Call("Barrier_init", f"{COMM}, MPI_Info info, {REQUEST}", "Collectives", prefix=prefix)


def local() -> Iterator[Call]:
    family = "Local"
    parameters = "in inbuf, out inoutbuf, count count, type type, MPI_Op op"
    yield from with_large(Call("Reduce_local", parameters, family, rule="reduce_local", served=STAGED))
    for suffix, first, last, kind, representation in (
        ("", "", f", {COMM}", "count", "nullptr"),
        ("_external", "const char* datarep, ", "", "size", "datarep"),
    ):
        arguments = f"({representation}, buf, count, type, packed, size, position, @)"
        parameters = f"{first}in buf, count count, type type, out packed, {kind} size, {kind}* position{last}"
        yield from with_large(Call(f"Pack{suffix}", parameters, family, handler=f"pack{arguments}", served=STAGED))
        parameters = f"{first}in packed, {kind} size, {kind}* position, out buf, count count, type type{last}"
        yield from with_large(Call(f"Unpack{suffix}", parameters, family, handler=f"unpack{arguments}", served=STAGED))


def files() -> Iterator[Call]:
    for verb, kind in (("read", "out"), ("write", "in")):
        for place in ("", "_all", "_at", "_at_all", "_shared", "_ordered"):
            offset = "MPI_Offset offset, " if "_at" in place else ""
            parameters = f"MPI_File file, {offset}{kind} buf, count count, type type"
            call = Call(f"File_{verb}{place}", f"{parameters}, {STATUS}", "Files", rule=f"file_{verb}", served=STAGED)
            yield from with_large(call)
            if place != "_ordered":
                started = replace(call, name=f"File_i{verb}{place}", parameters=f"{parameters}, {REQUEST}")
                yield from with_large(replace(started, ending="collective_io" if "_all" in place else "request"))
            if place.endswith(("_all", "_ordered")):
                yield from with_large(replace(call, name=f"{call.name}_begin", parameters=parameters, ending="split"))
                ending = f"MPI_File file, {kind} buf, {STATUS}"
                yield Call(f"{call.name}_end", ending, "Files", handler="end_split(file, buf, @)", served=STAGED)
    parameters = f"{COMM}, const char* name, int mode, MPI_Info info, MPI_File* opened"
    yield Call("File_open", parameters, "Files", handler="as_nested(@)")


def one_sided() -> Iterator[Call]:
    def call(name: str, parameters: str, rule: str, access: str, request: str = "nullptr") -> Call:
        handler = f"access_window({{Access::Kind::{access}}}, disp, win, {request}, @)"
        return Call(name, parameters, "One-sided", rule, handler, served=IN_WINDOW)

    origin = "origin, count count, type type"
    target = "int rank, MPI_Aint disp, count target_count, type target_type"
    result = "out result, count result_count, type result_type"
    given, where = "{origin, count, type}", "rank, target_count, target_type"
    for name, parameters, rule, access in (
        ("Put", f"in {origin}, {target}", "put", f"put, {given}, {{}}, {where}"),
        ("Get", f"out {origin}, {target}", "get", f"get, {{}}, {given}, {where}"),
        ("Accumulate", f"in {origin}, {target}, MPI_Op op", "put", f"accumulate, {given}, {{}}, {where}, op"),
        (
            "Get_accumulate",
            f"in {origin}, {result}, {target}, MPI_Op op",
            "get_accumulate",
            f"accumulate, {given}, {{result, result_count, result_type}}, {where}, op",
        ),
    ):
        yield from with_large(call(name, f"{parameters}, {WIN}", rule, access))
        yield from with_large(call(f"R{name.lower()}", f"{parameters}, {WIN}, {REQUEST}", rule, access, "request"))
    single = "{origin, 1, type}, {result, 1, type}, rank, 1, type"
    place = "out result, type type, int rank, MPI_Aint disp"
    yield call("Fetch_and_op", f"in origin, {place}, MPI_Op op, {WIN}", "fetch_and_op", f"accumulate, {single}, op")
    parameters = f"in origin, in compare, {place}, {WIN}"
    yield call("Compare_and_swap", parameters, "compare_and_swap", f"swap, {single}, {{}}, compare")


def windows() -> Iterator[Call]:
    family = "Windows"
    made = f"MPI_Info info, {COMM}, MPI_Win* made"
    handler = "create_window(base, size, unit, info, comm, made, @)"
    yield from with_large(
        Call("Win_create", f"out base, MPI_Aint size, unit unit, {made}", family, handler=handler, served=EXPOSED)
    )
    handler = "attach_to_window(win, base, size, @)"
    yield Call("Win_attach", f"{WIN}, out base, MPI_Aint size", family, handler=handler, served=EXPOSED)
    for name, parameters, handler in (
        ("create_dynamic", made, "create_dynamic_window(info, comm, made"),
        ("detach", f"{WIN}, in base", "detach_from_window(win, base"),
        ("free", "MPI_Win* freed", "free_window(freed"),
        ("get_attr", f"{WIN}, int key, out value, int* found", "window_attribute(win, key, value, found"),
        ("fence", f"int asserted, {WIN}", "fence(asserted, win"),
        ("post", f"MPI_Group group, int asserted, {WIN}", "post(group, win"),
        ("start", f"MPI_Group group, int asserted, {WIN}", "start_access(group, win"),
        ("complete", WIN, "complete_access(win"),
        ("wait", WIN, "end_exposure(win, nullptr"),
        ("test", f"{WIN}, int* flag", "end_exposure(win, flag"),
        ("lock", f"int kind, int rank, int asserted, {WIN}", "lock(kind, rank, asserted, win"),
        ("lock_all", f"int asserted, {WIN}", "lock(MPI_LOCK_SHARED, all_targets, asserted, win"),
        ("unlock", f"int rank, {WIN}", "unlock(rank, win"),
        ("unlock_all", WIN, "unlock(all_targets, win"),
        *((name, f"int rank, {WIN}", "flush(rank, win") for name in ("flush", "flush_local")),
        *((name, WIN, "flush(all_targets, win") for name in ("flush_all", "flush_local_all")),
        ("sync", WIN, "sync_copies(win"),
    ):
        yield Call(f"Win_{name}", parameters, family, handler=f"{handler}, @)")


def bookkeeping() -> Iterator[Call]:
    family = "Bookkeeping"
    yield Call("Init", "int* argc, char*** argv", family, handler="initialise(@)", always=True)
    parameters = "int* argc, char*** argv, int required, int* provided"
    yield Call("Init_thread", parameters, family, handler="initialise(@)", always=True)
    yield Call("Finalize", "", family, handler="finalise(@)", always=True)
    parameters = "MPI_Info info, MPI_Errhandler handler, session* opened"
    yield Call("Session_init", parameters, family, handler="begin_session(@)", always=True)
    yield Call("Session_finalize", "session* ended", family, handler="end_session(@)", always=True)
    yield Call("Type_free", "MPI_Datatype* type", family, handler="free_type(type)", always=True)

    made = "MPI_Comm* made"
    ending = f"int root, {COMM}, {made}, int* codes"
    parameters = f"const char* command, char** argv, int count, MPI_Info info, {ending}"
    yield Call("Comm_spawn", parameters, family, handler="spawn(command, argv, info, root, comm, @)", always=True)
    parameters = f"int count, char** commands, char*** argvs, const int* counts, const MPI_Info* infos, {ending}"
    handler = "spawn_several(count, commands, argvs, infos, root, comm, @)"
    yield Call("Comm_spawn_multiple", parameters, family, handler=handler, always=True)

    weighted = "const int* weights, MPI_Info info, int reorder"
    for name, parameters in (
        ("Comm_dup", made),
        ("Comm_dup_with_info", f"MPI_Info info, {made}"),
        ("Comm_idup", f"{made}, {REQUEST}"),
        ("Comm_idup_with_info", f"MPI_Info info, {made}, {REQUEST}"),
    ):
        yield Call(name, f"{COMM}, {parameters}", family, handler="name_copy(comm, made, @)")
    for name, parameters in (
        ("Comm_create", "MPI_Group group"),
        ("Comm_split", "int color, int key"),
        ("Comm_split_type", "int kind, int key, MPI_Info info"),
        ("Cart_create", "int dimensions, const int* sizes, const int* periods, int reorder"),
        ("Cart_sub", "const int* kept"),
        ("Graph_create", "int nodes, const int* index, const int* edges, int reorder"),
        ("Dist_graph_create", f"int count, const int* sources, const int* degrees, const int* targets, {weighted}"),
        (
            "Dist_graph_create_adjacent",
            "int indegree, const int* sources, const int* source_weights, "
            f"int outdegree, const int* targets, {weighted}",
        ),
    ):
        yield Call(name, f"{COMM}, {parameters}, {made}", family, handler="name_part(comm, made, @)")
    parameters = f"{COMM}, MPI_Group group, int tag, {made}"
    yield Call("Comm_create_group", parameters, family, handler="name_group(comm, tag, made, @)")
    parameters = f"MPI_Group group, const char* tag, MPI_Info info, MPI_Errhandler handler, {made}"
    yield Call("Comm_create_from_group", parameters, family, handler="name_from_group(tag, made, @)")
    for name, handler in (("Comm_free", "free_communicator"), ("Comm_disconnect", "forget_communicator")):
        yield Call(name, "MPI_Comm* freed", family, handler=f"{handler}(freed, @)")


def other_waits() -> Iterator[Call]:
    """The rest of the calls that may wait for another rank. gpurun only has to know that they are made."""
    family = "Other waits"
    made = "MPI_Comm* made"
    port = f"const char* port, MPI_Info info, int root, {COMM}, {made}"
    groups = "MPI_Group own, int own_leader, MPI_Group other, int other_leader, const char* tag"
    for name, parameters in (
        ("Buffer_flush", ""),
        ("Comm_flush_buffer", COMM),
        ("Session_flush_buffer", "session session"),
        ("Comm_accept", port),
        ("Comm_connect", port),
        ("Comm_join", f"int socket, {made}"),
        ("Comm_set_info", f"{COMM}, MPI_Info info"),
        ("Intercomm_create", f"{COMM}, int own_leader, MPI_Comm both, int other_leader, int tag, {made}"),
        ("Intercomm_create_from_groups", f"{groups}, MPI_Info info, MPI_Errhandler handler, {made}"),
        ("Intercomm_merge", f"{COMM}, int is_high, {made}"),
        ("Win_set_info", f"{WIN}, MPI_Info info"),
        ("File_close", "MPI_File* closed"),
        ("File_preallocate", "MPI_File file, MPI_Offset size"),
        ("File_seek_shared", "MPI_File file, MPI_Offset offset, int whence"),
        ("File_set_atomicity", "MPI_File file, int is_atomic"),
        ("File_set_info", "MPI_File file, MPI_Info info"),
        ("File_set_size", "MPI_File file, MPI_Offset size"),
        ("File_set_view", "MPI_File file, MPI_Offset offset, type unit, type type, const char* datarep, MPI_Info info"),
        ("File_sync", "MPI_File file"),
    ):
        yield Call(name, parameters, family)
    for name in ("Win_allocate", "Win_allocate_shared"):
        parameters = f"MPI_Aint size, unit unit, MPI_Info info, {COMM}, out base, MPI_Win* made"
        yield from with_large(Call(name, parameters, family))


# In a handler, `@` stands for the MPI's own call, with the arguments as they are by then, and `$` makes a `Post` of it.
CALLS = [
    *point_to_point(),
    *probes_and_requests(),
    *collectives(),
    *local(),
    *files(),
    *one_sided(),
    *windows(),
    *bookkeeping(),
    *other_waits(),
]
