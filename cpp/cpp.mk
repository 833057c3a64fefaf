# make cpp [CPP_PREFIX=where to install] [ONNXRUNTIME=the folder of your own, with include/ and lib/]
CPP_BUILD ?= build/cpp
CPP_PREFIX ?= $(CPP_BUILD)/install
ONNXRUNTIME ?=

.PHONY: cpp
cpp: $(if $(ONNXRUNTIME),,$(VENV)/.installed)
ifeq ($(ONNXRUNTIME),)
	cmake -DPYTHON="$(VENV)/bin/python" -DOUT="$(CPP_BUILD)/onnxruntime" -P cpp/cmake/FetchOnnxRuntime.cmake
endif
	cmake -S cpp -B "$(CPP_BUILD)" -DCMAKE_INSTALL_LIBDIR:STRING=lib \
		-DONNXRUNTIME_ROOT:PATH="$$(realpath "$(or $(ONNXRUNTIME),$(CPP_BUILD)/onnxruntime)")" \
		-DTUBELET_INSTALL_ONNXRUNTIME=$(if $(ONNXRUNTIME),OFF,ON)
	cmake --build "$(CPP_BUILD)"
	cmake --install "$(CPP_BUILD)" --prefix "$(CPP_PREFIX)"
