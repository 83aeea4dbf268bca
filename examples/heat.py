"""Heat spreading over a plate, with WebGPU. Each step is a frame, and its passes are zones.

    perfzone run -o heat.pz examples/heat.py
    perfzone frames heat.pz
    perfzone export heat.pz -o heat.pftrace

With no GPU, Mesa's lavapipe will do.
"""

import array
import sys

import wgpu

import perfzone as pz

SIDE = 256
SHADER = f"""
@group(0) @binding(0) var<storage, read> before: array<f32>;
@group(0) @binding(1) var<storage, read_write> after: array<f32>;

@compute @workgroup_size(8, 8)
fn diffuse(@builtin(global_invocation_id) id: vec3<u32>) {{
    let at = id.y * {SIDE} + id.x;
    if (min(id.x, id.y) > 0 && max(id.x, id.y) < {SIDE - 1}) {{
        let across = before[at - 1] + before[at + 1];
        after[at] = (across + before[at - {SIDE}] + before[at + {SIDE}]) / 4;
    }}
}}
"""


def main(steps: int) -> None:
    adapter = wgpu.gpu.request_adapter_sync()
    device = adapter.request_device_sync(required_features=["timestamp-query"])
    hot_edge = array.array("f", [100.0] * SIDE + [0.0] * (SIDE - 1) * SIDE)
    plates = [device.create_buffer_with_data(data=hot_edge, usage="STORAGE|COPY_SRC") for _ in "ab"]
    snapshot = device.create_buffer(size=plates[0].size, usage="COPY_DST|COPY_SRC")
    pipeline = device.create_compute_pipeline(
        layout="auto", compute={"module": device.create_shader_module(code=SHADER)}
    )
    there_and_back = [
        device.create_bind_group(
            layout=pipeline.get_bind_group_layout(0),
            entries=[{"binding": at, "resource": {"buffer": each}} for at, each in enumerate(pair)],
        )
        for pair in (plates, plates[::-1])
    ]

    for _ in range(steps):
        pz.frame()
        with pz.zone("encode"):
            encoder = device.create_command_encoder()
            with pz.gpu_zone("step", encoder):
                with pz.gpu_zone("diffuse", encoder, sweeps=8):
                    sweeps = encoder.begin_compute_pass()
                    sweeps.set_pipeline(pipeline)
                    for group in there_and_back * 4:
                        sweeps.set_bind_group(0, group)
                        sweeps.dispatch_workgroups(SIDE // 8, SIDE // 8)
                    sweeps.end()
                with pz.gpu_zone("snapshot", encoder):
                    encoder.copy_buffer_to_buffer(plates[0], 0, snapshot, 0, snapshot.size)
        with pz.zone("submit"):
            device.queue.submit([encoder.finish()])

    with pz.zone("read back"):
        plate = device.queue.read_buffer(snapshot).cast("f")
    pz.frame()
    print(f"Ten cells from the hot edge it is {plate[10 * SIDE + SIDE // 2]:.1f} degrees.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
