"""An array on the device, real or emulated, from a library that hierrt has never heard of."""

import numpy as np
from hierrt import dlpack
from raw import DeviceMemory, tensor_in


class DeviceArray:
    """NumPy does the bookkeeping of views, over device memory that it never touches."""

    def __init__(self, host, view=lambda array: array, device_type=dlpack.CUDA):
        self.host, self.device_type, self.streams = host.copy(), device_type, []
        self.memory = DeviceMemory(self.host)
        self.view = view(np.frombuffer(self.memory.buffer, host.dtype).reshape(host.shape))

    def __dlpack_device__(self):
        return self.device_type, 0

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self.on_device(self.view.__dlpack__())

    def on_device(self, capsule):
        tensor_in(capsule).device_type = self.device_type
        return capsule

    def fetch(self):
        return self.memory.fetch(self.host)
