"""An array on the device, real or emulated, from a library that hierrt has never heard of."""

import ctypes

import numpy as np
from hierrt import dlpack
from hierrt.library import check, lib


class DeviceArray:
    """NumPy does the bookkeeping of views, over device memory that it never touches."""

    def __init__(self, host, view=lambda array: array, device_type=dlpack.CUDA):
        self.host, self.device_type, self.streams = host.copy(), device_type, []
        self.pointer, self.bytes = ctypes.c_void_p(), ctypes.c_size_t(host.nbytes)
        check(lib.hier_device_alloc(self.bytes, ctypes.byref(self.pointer)))
        check(lib.hier_copy_to_device(self.pointer, self.host.ctypes, self.bytes, None))
        memory = (ctypes.c_char * host.nbytes).from_address(self.pointer.value)
        self.view = view(np.frombuffer(memory, host.dtype).reshape(host.shape))

    def __del__(self):
        lib.hier_device_free(self.pointer)

    def __dlpack_device__(self):
        return self.device_type, 0

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self.on_device(self.view.__dlpack__())

    def on_device(self, capsule):
        dlpack.read(capsule)[0].device_type = self.device_type
        return capsule

    def fetch(self):
        check(lib.hier_copy_to_host(self.host.ctypes, self.pointer, self.bytes, None))
        return self.host
