"""Stand-ins for NVIDIA's driver and TensorRT, which fail on request in the ways that NVIDIA documents.

They test our side of each call. They do not show that TensorRT works.
"""

import pickle
from types import ModuleType, SimpleNamespace

import numpy as np
import onnx

from tests.kernels.emulation import to_numpy
from tubelet.bundles.sessions import onnxruntime
from tubelet.kernels.arrays import DeviceArray

ERROR_NAMES = {803: b"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", 999: b"CUDA_ERROR_UNKNOWN"}


class Driver:
    code, version, capability = 0, 13000, (8, 7)

    def cuInit(self, flags):
        return self.code

    def cuGetErrorName(self, code, name):
        name._obj.value = ERROR_NAMES.get(code)

    def cuDeviceGetCount(self, count):
        count._obj.value = 1

    def cuDeviceGet(self, device, index):
        device._obj.value = index

    def cuDeviceGetName(self, name, size, device):
        name.value = b"A card"

    def cuDeviceGetAttribute(self, value, attribute, device):
        value._obj.value = self.capability[attribute - 75]

    def cuDriverGetVersion(self, version):
        version._obj.value = self.version


def _nothing(*arguments, **options):
    return None


class TensorRt(ModuleType):
    """A plan is the graph and its profile, and ONNX Runtime runs it on the emulated GPU."""

    __version__ = "10.3.0"
    NetworkDefinitionCreationFlag = SimpleNamespace(STRONGLY_TYPED=1)
    BuilderFlag = SimpleNamespace(TF32=6)
    ExecutionContextAllocationStrategy = SimpleNamespace(USER_MANAGED=2)
    ILogger = type("ILogger", (), {"INTERNAL_ERROR": 0, "ERROR": 1})
    IOutputAllocator = object
    nptype = staticmethod(onnx.helper.tensor_dtype_to_np_dtype)

    def __init__(self, gpu):
        super().__init__("tensorrt")
        self.gpu, self.builds, self.batches = gpu, [], []
        self.cuda_error = self.context_error = None
        self.build_error = _nothing  # of a profile: each input's three shapes
        self.spoil = lambda output: output

    def fail(self, message):
        self.logger.log(self.ILogger.ERROR, message)

    def Runtime(self, logger):
        self.logger = logger
        if self.cuda_error:
            self.fail(self.cuda_error)
            raise TypeError("pybind11::init(): factory function returned nullptr")
        return SimpleNamespace(deserialize_cuda_engine=lambda plan: _Engine(self, *pickle.loads(plan)))

    def OnnxParser(self, network, logger):
        return SimpleNamespace(parse=lambda model: network.append(model) or True)

    def Builder(self, logger):
        profile = {}

        def build(network, config):
            self.builds.append(profile)
            error = self.build_error(profile)
            return self.fail(error) if error else pickle.dumps((*network, profile))

        config = dict.fromkeys(["clear_flag", "add_optimization_profile", "create_timing_cache"], _nothing)
        return SimpleNamespace(
            create_network=lambda flags: [],
            create_builder_config=lambda: SimpleNamespace(**config),
            create_optimization_profile=lambda: SimpleNamespace(
                set_shape=lambda name, *shapes: profile.update({name: shapes})
            ),
            build_serialized_network=build,
        )


class _Engine:
    def __init__(self, trt, model, profile):
        self.trt, self.profile, self.graph = trt, profile, onnx.load_from_string(model).graph
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model, options)
        self.data_dependent = any(node.op_type == "NonZero" for node in self.graph.node)

    def get_tensor_dtype(self, name):
        values = [*self.graph.input, *self.graph.output]
        return next(value.type.tensor_type.elem_type for value in values if value.name == name)

    def get_tensor_profile_shape(self, name, index):
        return self.profile[name]

    def create_execution_context(self, strategy):
        return self.trt.fail(self.trt.context_error) if self.trt.context_error else _Context(self)


class _Context:
    set_device_memory = _nothing

    def __init__(self, engine):
        self.engine, self.shapes, self.addresses, self.allocators = engine, {}, {}, {}
        self.outputs = [value.name for value in engine.graph.output]

    def _dtype(self, name):
        return TensorRt.nptype(self.engine.get_tensor_dtype(name))

    def set_input_shape(self, name, shape):
        least, _, most = self.engine.profile[name]
        self.shapes = {key: value for key, value in self.shapes.items() if key not in self.outputs}
        self.shapes[name] = shape
        return all(low <= size <= high for low, size, high in zip(least, shape, most, strict=True))

    def get_tensor_shape(self, name):
        if self.engine.data_dependent:
            return (1, -1)
        if name not in self.shapes:
            zeros = {key: np.zeros(shape, self._dtype(key)) for key, shape in self.shapes.items()}
            self.shapes.update(
                zip(self.outputs, [y.shape for y in self.engine.session.run(None, zeros)], strict=True)
            )
        return self.shapes[name]

    def update_device_memory_size_for_shapes(self):
        return 0

    def set_tensor_address(self, name, address):
        self.addresses[name] = address

    def set_output_allocator(self, name, allocator):
        self.allocators[name] = allocator

    def execute_async_v3(self, stream):
        engine, addresses, shapes = self.engine, dict(self.addresses), dict(self.shapes)

        def view(name):
            return to_numpy(DeviceArray(addresses[name], shapes[name], self._dtype(name), None))

        def run():
            inputs = {name: view(name) for name in engine.profile}
            engine.trt.batches.append({name: len(value) for name, value in inputs.items()})
            for name, value in zip(self.outputs, engine.session.run(None, inputs), strict=True):
                if allocator := self.allocators.get(name):
                    addresses[name] = allocator.reallocate_output_async(name, 0, value.nbytes, 256, stream)
                    allocator.notify_shape(name, shapes.setdefault(name, value.shape))
                view(name)[...] = engine.trt.spoil(value)

        engine.trt.gpu.enqueue(run)
        return True
