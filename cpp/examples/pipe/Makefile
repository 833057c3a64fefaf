# PKG_CONFIG_PATH=PREFIX/lib/pkgconfig make
track_pipe: main.c
	$(CC) -std=c99 $(CFLAGS) $< -o $@ $$(pkg-config --cflags --libs tubelet) \
		-Wl,-rpath,$$(realpath $$(pkg-config --variable=libdir tubelet))
