"""Every family of MPI calls from mpi4py on GPU arrays: arrays.py cupy|torch|driver.

`driver` needs neither library: its arrays come straight from libcuda, the stand-in too.
"""

import ctypes
import os
import sys
import tempfile

import numpy
from mpi4py import MPI


class DriverArray:
    cuda = None

    def __init__(self, values):
        if DriverArray.cuda is None:
            DriverArray.cuda = ctypes.CDLL("libcuda.so.1")
            context = ctypes.c_void_p()
            self.cuda.cuInit(0)
            self.cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
            self.cuda.cuCtxSetCurrent(context)
        self.address, self.count, self.bytes = ctypes.c_void_p(), len(values), ctypes.c_size_t(values.nbytes)
        self.cuda.cuMemAlloc_v2(ctypes.byref(self.address), self.bytes)
        self.cuda.cuMemcpyHtoD_v2(self.address, ctypes.c_void_p(values.ctypes.data), self.bytes)
        data = (self.address.value, False)
        self.__cuda_array_interface__ = {"shape": values.shape, "typestr": "<i8", "data": data, "version": 2}

    def get(self):
        values = numpy.empty(self.count, "i8")
        self.cuda.cuMemcpyDtoH_v2(ctypes.c_void_p(values.ctypes.data), self.address, self.bytes)
        return values


def converters(library):
    if library == "cupy":
        import cupy

        return cupy.asarray, cupy.asnumpy
    if library == "torch":
        import torch

        return lambda values: torch.from_numpy(values).cuda(), lambda tensor: tensor.cpu().numpy()
    return DriverArray, DriverArray.get


to_gpu, to_host = converters(sys.argv[1])
comm = MPI.COMM_WORLD
rank, size = comm.rank, comm.size
left, right = (rank - 1) % size, (rank + 1) % size


def of(owner, count):
    return numpy.arange(count, dtype="i8") + 1000 * owner


def blank(count):
    return to_gpu(numpy.full(count, -1, "i8"))


def expect(array, values):
    assert (to_host(array) == values).all()


def total(count, owners=range(size)):
    return sum(of(owner, count) for owner in owners)


def persistent_and_allreduce(count):
    out, received, summed = to_gpu(of(rank, count)), blank(count), blank(count)
    requests = [comm.Recv_init(received, left), comm.Send_init(out, right)]
    for _ in range(3):
        MPI.Prequest.Startall(requests)
        MPI.Request.Waitall(requests)
        comm.Allreduce(received, summed)
        expect(received, of(left, count))
        expect(summed, total(count))
    for request in requests:
        request.Free()


def point_to_point(count):
    out = to_gpu(of(rank, count))
    for start in (comm.Isend, comm.Issend):
        received = blank(count)
        request = start(out, right)
        status = MPI.Status()
        comm.Mprobe(left, status=status).Recv(received)
        request.Wait()
        assert status.Get_count(MPI.INT64_T) == count
        expect(received, of(left, count))
    comm.Sendrecv_replace(out, left, source=right)
    expect(out, of(right, count))


def collectives(count):
    out, every = to_gpu(of(rank, count)), numpy.concatenate([of(owner, count) for owner in range(size)])
    for gather in (comm.Allgather, lambda *buffers: comm.Iallgather(*buffers).Wait(), comm.Allgatherv):
        gathered = blank(size * count)
        gather(out, gathered)
        expect(gathered, every)
    turned, piece = blank(size * count), blank(count)
    comm.Alltoall(gathered, turned)
    expect(turned, numpy.tile(of(rank, count), size))
    comm.Scatter(gathered, piece)
    expect(piece, of(rank, count))
    comm.Bcast(piece, size - 1)
    expect(piece, of(size - 1, count))


def reductions(count):
    out, result = to_gpu(of(rank, count)), blank(count)
    comm.Iallreduce(out, result).Wait()
    expect(result, total(count))
    comm.Scan(out, result)
    expect(result, total(count, range(rank + 1)))
    comm.Reduce_scatter_block(to_gpu(numpy.tile(of(rank, count), size)), result)
    MPI.SUM.Reduce_local(out, result)
    expect(result, total(count) + of(rank, count))


def neighbours(count):
    ring = comm.Create_dist_graph_adjacent([left], [right])
    out, received = to_gpu(of(rank, count)), blank(count)
    ring.Neighbor_alltoall(out, received)
    expect(received, of(left, count))
    ring.Free()


def packing(count):
    packed, unpacked = blank(count), blank(count)
    MPI.INT64_T.Pack(to_gpu(of(rank, count)), packed, 0, comm)
    MPI.INT64_T.Unpack(packed, 0, unpacked, comm)
    expect(unpacked, of(rank, count))


def files(count):
    path = comm.bcast(os.path.join(tempfile.gettempdir(), f"arrays-{os.getpid()}"))
    file = MPI.File.Open(comm, path, MPI.MODE_CREATE | MPI.MODE_RDWR | MPI.MODE_DELETE_ON_CLOSE)
    received = blank(count)
    file.Write_at_all(rank * count * 8, to_gpu(of(rank, count)))
    file.Sync()
    comm.Barrier()
    file.Iread_at(left * count * 8, received).Wait()
    file.Close()
    expect(received, of(left, count))


def one_sided(count):
    window = MPI.Win.Allocate(count * 8, 8, comm=comm)
    out, received = to_gpu(of(rank, count)), blank(count)
    for access in (
        lambda: window.Put(out, right),
        lambda: window.Accumulate(out, right),
        lambda: window.Get(received, rank),
    ):
        window.Fence()
        access()
    window.Fence()
    window.Free()
    expect(received, 2 * of(left, count))


families = (persistent_and_allreduce, point_to_point, collectives, reductions, neighbours, packing, files, one_sided)
for family in families:
    for length in (5, 3000, 400000):
        family(length)
    if rank == 0:
        print(family.__name__, "passed", flush=True)
