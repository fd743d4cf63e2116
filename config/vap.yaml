# Every setting at its default. Copy this file, and uncomment what you change.

# --- Learning ---

## Whether to learn from the site, and a model of each tracked object. If not, a memory is still
## used and can be taught. (true or false)
# learn: true

# --- Reid ---

## The path of an ONNX re-identification model. Empty selects the built-in embedding. (string)
# reid_model: ""

## The cosine similarity at which two embeddings are as likely of one object as of two. Set it for
## a `reid_model`. A higher value gives more new ids and fewer names. (number from 0 to 0.99)
# reid_similarity: 0.68

# --- Runtime ---

## Where networks run. auto takes CUDA where there is one, else OpenVINO on the CPU. intel-gpu and
## npu run the detector, and leave the small networks on the CPU. (auto, cpu, cuda, intel-gpu, npu)
# device: "auto"

# --- Feature ---

## The timm network that extracts features from crops: a hub id or a directory. (string)
# feature_network: "timm/mobilenetv3_large_100.ra_in1k"

# --- FewShot ---

## The SigLIP model for the classes that are taught by text: a hub id or a directory. It is loaded
## only if there is such a class. (string)
# text_model: "google/siglip-base-patch16-224"

# --- Detector ---

## The detector: a YOLO's .onnx file or OpenVINO directory, a transformers model's hub id or
## directory, torchvision:NAME or torchvision:NAME:FILE for a Faster R-CNN, or topic:/name for
## another node's Detection2DArray. (string)
# detector: "facebook/detr-resnet-50"

## For a detector on a topic, or an export without class names: its classes, in its own order, with
## commas between. Empty for the 80 of COCO. (string)
# detector_classes: ""

## The input area of an ordinary call, for a detector that has no size of its own. (integer from
## 19200 to 2073600, in pixels)
# detector_area: 307200

## Run the default detector's backbone in int8 on an x86-64 CPU, which is faster. (true or false)
# detector_int8: true

# --- Saliency ---

## The most CPU time to spend, as a share of what the detector on every frame would take. By
## default it follows the detector's cost: the larger the network, the smaller the share. (number
## from 0.05 to 1)
# cpu_budget: null

# --- Attention ---

## The most boxes that one frame passes on. The weakest go first. (integer from 1 to 2000)
# max_proposals: 300

## Regions that are painted out before anything looks at the image, with semicolons between. Each
## is left, top, right, bottom, as shares of the image: `0,0,1,0.2` is the top fifth. (string)
# ignore: ""

# --- Context ---

## The SigLIP model that classifies the scene: a hub id or a directory. Empty for none. (string)
# scene_model: "google/siglip-base-patch16-224"

## The site's co-occurrence counts decay by half after this many more objects. 0 disables counting.
## (number from 0, in objects)
# context_half_life: 150.0

# --- Itc ---

## ratio multiplies each score by the ratio of its class's probability in this context to its
## overall probability. paper adds the correction of the paper's equation 3. (ratio, paper)
# itc_rule: "ratio"

## Weight of the scene prior. (number from 0 to 4)
# scene_weight: 1.5

## Weight of the prior from co-occurring objects. (number from 0 to 4)
# company_weight: 0.25

## Weight of the gist prior. (number from 0 to 4)
# gist_weight: 0.25

## The score that context changes most (mu in equation 1). (number from 0 to 1)
# ambiguity_center: 0.2

## The width of the score range that context changes (sigma). (number from 0.01)
# ambiguity_width: 0.3333333333333333

## Paper rule: the largest correction (a). (number from 0 to 1)
# itc_gain: 0.15

## Paper rule: the slope of the sign (b). (number from 0)
# itc_sharpness: 10.0

## Paper rule: a class with a lower probability of presence is penalized (c). (number from 0 to 1)
# neutral_presence: 0.125

## Paper rule: a score below this is never raised. The paper has 0. (number from 0 to 1)
# itc_min_support: 0.02

# --- ObjectFile ---

## An object is reported once it is this likely to be there. (number from 0.001 to 0.99)
# report_score: 0.5

## The classes that matter, with commas between. Attention and thresholds favour them. It can be
## changed on the tracker while it runs. (string)
# task: ""

## How long a moving object can be hidden or out of view and keep its id. One at rest has ten times
## that. (number from 0 to 600, in s)
# lost_after_s: 4.0

## The SVM's word on a crop is ignored if its Mahalanobis distance to every class is above this.
## Examples of a class lie at about 1. (number from 0)
# max_distance: 1.6

# --- Learner ---

## The directory that stores what was learned. Empty, or none, stores nothing. (string)
# memory: ""

## Whether the learner node publishes the stored crops on `learner/examples`, where any ROS peer
## can read them. (true or false)
# publish_examples: false

## A refit waits for at least this many new examples. (integer from 1)
# refit_examples: 6

## While objects move, the first refit waits this long. The interval then doubles, up to a minute.
## A static scene is refitted at once. (number from 0, in s)
# refit_after_s: 4.0

# --- Clock (nodes only) ---

## Take the time from /clock, as a simulator or a bag gives it. (true or false)
# use_sim_time: false

# --- Flow (nodes only) ---

## sim, sim:PHOTO, gazebo, a video file, a directory of images, a rosbag2, a device, an RTSP or
## HTTP address, or topic:/name. (string)
# source: "sim"

## Drop no frame and wait for every result, which gives exactly the tracks of `Pipeline`. For files
## and the simulator, with all seven nodes. (true or false)
# lockstep: false

## How long attention waits for a frame's tracks before it takes the next frame anyway. (number
## from 0.01 to 60, in s)
# frame_timeout_s: 1.0

## Images travel on the source's /compressed topic, which our camera then publishes as JPEG. For a
## camera on another host. (true or false)
# compressed: false

# --- Camera (nodes only) ---

## Repeat a file, except in lockstep. Otherwise the launch ends with the file. (true or false)
# loop: false

## Repeat the first frame of a file or the simulator until tracks are published, so that nothing is
## missed while the models load. (true or false)
# wait_for_tracks: true

## The quality of compressed images. (integer from 1 to 100)
# jpeg_quality: 90

## Comma-separated topics. The camera holds its first frame until each has a subscriber, so that a
## recording misses nothing. (string)
# wait_for_subscribers: ""

# --- Mount (nodes only) ---

## The pan-tilt mount: virtual, joints, onvif://user:password@host, visca://host or /dev/videoN.
## Simulators have their own. (string)
# mount: ""

## Rotates every image clockwise by 0, 90, 180 or 270, for a camera that hangs upside down or on
## its side. `bio-vision track` reads it too. (integer, in deg)
# rotate: 0

## Horizontal field of view at zoom 1, used without camera_info. (number from 1 to 170, in deg)
# field_of_view: 60.0

## Actual pan of a real mount per commanded degree. Negative if reversed. (number)
# pan_scale: 1.0

## Actual tilt per commanded degree. Negative if reversed. (number)
# tilt_scale: 1.0

## A real camera's maximum magnification. 1 disables zoom control. (number from 1 to 100)
# mount_zoom: 1.0

## A network mount's maximum speed, from its data sheet. (number from 2, in deg/s)
# mount_speed: 100.0

## The rate at which a real mount is polled and commanded. (number from 1 to 100, in Hz)
# mount_rate_hz: 15.0

## The virtual mount's window at zoom 1, as a fraction of each side. (number from 0.05 to 1)
# window_share: 0.5

## A wider window is scaled down to this. (integer from 32 to 7680, in pixels)
# window_width: 960

# --- Gaze (nodes only) ---

## Whether the gaze follows a target and moves the mount from the start. (true or false)
# gaze: false

## Center and zoom in on tracks whose class is uncertain. (true or false)
# look_closer: true

## What to do without a target. (home, patrol, stay)
# idle: "home"

## Pan of the home pose. Positive is left. (number, in deg)
# home_pan: 0.0

## Tilt of the home pose. Positive is down. (number, in deg)
# home_tilt: 0.0

## The gaze's right pan limit. (number from -180, in deg)
# min_pan: -90.0

## The gaze's left pan limit. (number up to 180, in deg)
# max_pan: 90.0

## The gaze's upper tilt limit. (number from -90, in deg)
# min_tilt: -45.0

## The gaze's lower tilt limit. (number up to 90, in deg)
# max_tilt: 45.0

## The gaze's zoom limit. (number from 1)
# max_zoom: 6.0

## The gaze's speed limit for each joint. (number from 1, in deg/s)
# max_speed: 60.0

## The duration of each move. Longer is smoother, and tolerates more uncalibrated delay. (number
## from 0.1 to 5, in s)
# response_s: 0.65

## The delay from an image's exposure to its stamp. (number from -2 to 2, in s)
# camera_delay_s: 0.0

## The delay from a command to the mount's motion. (number from 0 to 2, in s)
# mount_delay_s: 0.0

## A target that the gaze chose is released if it is not observed for this long. (number from 0 to
## 60, in s)
# let_go_s: 3.0

## How long the mount searches for a requested id or name that is lost. (number from 0, in s)
# search_s: 10.0

## The gaze pauses for this long after another publisher's move ends. (number from 0, in s)
# override_s: 10.0

# --- Joint (nodes only) ---

## The pan joint's name. By default NAMESPACE_pan. (string)
# pan_joint: ""

## The tilt joint's name. By default NAMESPACE_tilt. (string)
# tilt_joint: ""

## The zoom joint's name. By default NAMESPACE_zoom. Its position is the magnification. (string)
# zoom_joint: ""

## The command topic of the mount's controller. (string)
# trajectory_topic: "joint_trajectory"

## The topic of the mount's joint states. (string)
# joint_states_topic: "joint_states"

## Publish /tf for a real mount, as is done for a simulated one. (true or false)
# publish_tf: false

# --- Depth (nodes only) ---

## A depth image. It is registered if it is not aligned. With one, `tracks_3d` is published.
## (string)
# depth_topic: ""

## The frame of `tracks_3d`. Empty selects the root of the camera's /tf tree. (string)
# fixed_frame: ""

# --- OrbitSearch (nodes only) ---

## Ask the asm3d graph of this namespace to identify an uncertain track at the image's center. That
## moves the orbit mount. (true or false)
# orbit_search: false

## A track is uncertain up to this class score. 1 searches every one. (number from 0 to 1)
# search_below: 0.9

# --- Web (nodes only) ---

## The address or host name on which the page listens. Any but loopback needs a token. (string)
# web_host: "127.0.0.1"

## The page's port. By default each further camera takes the next. 0 selects a free one. (integer
## from 0 to 65535)
# web_port: 8420

# --- Token (nodes only) ---

## The page's secret, which is then needed on loopback too. Empty generates one for each launch,
## where one is needed. It is not a ROS parameter. (string)
# web_token: ""
